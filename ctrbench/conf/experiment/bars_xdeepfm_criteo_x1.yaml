# @package _global_
defaults:
  - shared/bars
  - override /data: criteo_x1
  - override /model: xdeepfm
  - override /optimizer: adam

model:
  embed_dim: 10
  H_size_list: [16, 16]
  hidden_dim_list: [400, 400, 400]
  dropout: 0.2
  batch_norm: false
optimizer: {table_decay: 1.0e-5}
trainer: {batch_size: 4096, monitor: auc}
seed: 2021
