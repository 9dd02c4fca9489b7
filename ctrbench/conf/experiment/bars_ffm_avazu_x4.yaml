# @package _global_
defaults:
  - shared/bars
  - override /data: avazu_x4
  - override /model: ffm
  - override /optimizer: adam

model: {embed_dim: 8}
optimizer: {table_decay: 0.0, weight_decay: 0.0}
trainer: {batch_size: 10000, monitor: auc-logloss}
seed: 2019
