# @package _global_
defaults:
  - shared/bars
  - override /data: frappe_x1
  - override /model: xdeepfm
  - override /optimizer: adam

model:
  embed_dim: 10
  H_size_list: [64]
  hidden_dim_list: [400, 400, 400]
  dropout: 0.2
  batch_norm: true
optimizer: {table_decay: 0.1}
trainer: {batch_size: 4096, monitor: auc}
seed: 2021
