# @package _global_
defaults:
  - shared/bars
  - override /data: criteo_x4
  - override /model: xdeepfm
  - override /optimizer: adam

model:
  embed_dim: 16
  H_size_list: [64, 64, 64]
  hidden_dim_list: [1000, 1000, 1000, 1000, 1000]
  dropout: 0.2
  batch_norm: false
optimizer: {table_decay: 1.0e-4}
trainer: {batch_size: 10000, monitor: auc-logloss}
seed: 2019
