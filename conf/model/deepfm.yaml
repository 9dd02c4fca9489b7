name: deepfm
_target_: ctrbench.models.deepfm.DeepFM
embed_dim: 10
hidden_dim_list: [400, 400]
dropout: 0.0
batch_norm: false
init_std: 0.01
