name: dcn
_target_: ctrbench.models.dcn.DCN
embed_dim: 10
hidden_dim_list: [200, 200]
dropout: 0.2
