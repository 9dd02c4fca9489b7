name: finalmlp
_target_: ctrbench.models.finalmlp.FinalMLP
embed_dim: 10
second_dim_list: [100]
heads: 10
gate_dim: 64
hidden_dim_list: [200, 200]
dropout: 0.2
batch_norm: false
init_std: 0.01
