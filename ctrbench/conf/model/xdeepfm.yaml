name: xdeepfm
_target_: ctrbench.models.xdeepfm.xDeepFM
embed_dim: 10
H_size_list: [16, 16]
hidden_dim_list: [200, 200]
dropout: 0.2
