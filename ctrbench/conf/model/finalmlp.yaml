name: finalmlp
_target_: ctrbench.models.finalmlp.FinalMLP
embed_dim: 10
second_dim_list: [100]
hidden_dim_list: [200, 200]
dropout: 0.2
