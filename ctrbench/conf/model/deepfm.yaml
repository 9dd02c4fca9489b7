name: deepfm
_target_: ctrbench.models.deepfm.DeepFM
embed_dim: 10
hidden_dim_list: [200, 200]
dropout: 0.2
