name: xdeepfm
_target_: ctrbench.models.xdeepfm.xDeepFM
embed_dim: 10
H_size_list: [16, 16]
cin_depth: null  # with cin_width, a sweepable way to write H_size_list
cin_width: null
cin_activation: identity
cin_split_half: false
cin_bias: true
use_lr: true
use_dnn: true
hidden_dim_list: [200, 200]
dropout: 0.2
batch_norm: false
init_std: 0.01
