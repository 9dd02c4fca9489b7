name: fwfm
_target_: my_models.FwFM
embed_dim: 8
