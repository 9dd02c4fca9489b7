name: dcnv2
_target_: ctrbench.models.dcn.DCNv2
embed_dim: 10
hidden_dim_list: [200, 200]
dropout: 0.2
