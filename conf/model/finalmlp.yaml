name: finalmlp
_target_: ctrbench.models.finalmlp.FinalMLP
embed_dim: 10
second_dim_list: [200]
heads: 10
gate_dim: 64
hidden_dim_list: [400, 400]
dropout: 0.0
batch_norm: false
init_std: 0.01
