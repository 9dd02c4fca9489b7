name: fm
_target_: ctrbench.models.fm.FM
embed_dim: 10
