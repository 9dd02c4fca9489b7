# @package _global_
defaults:
  - shared/bars
  - override /data: avazu_x4
  - override /model: xdeepfm
  - override /optimizer: adam

model:
  embed_dim: 16
  H_size_list: [276]
  hidden_dim_list: [500, 500, 500]
  dropout: 0.0
  batch_norm: false
optimizer: {table_decay: 0.0}
trainer: {batch_size: 10000, monitor: auc-logloss}
seed: 2019
