name: ffm
_target_: ctrbench.models.ffm.FFM
embed_dim: 4
