name: lr
_target_: ctrbench.models.lr.LR
