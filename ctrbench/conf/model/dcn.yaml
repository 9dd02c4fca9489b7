name: dcn
_target_: ctrbench.models.dcn.DCN
embed_dim: 10
cross_depth: 3
hidden_dim_list: [200, 200]
dropout: 0.2
batch_norm: false
init_std: 0.01
