# @package _global_
defaults:
  - shared/bars
  - override /data: movielenslatest_x1
  - override /model: xdeepfm
  - override /optimizer: adam

model:
  embed_dim: 10
  H_size_list: [64, 64, 64]
  hidden_dim_list: [400, 400, 400]
  dropout: 0.3
  batch_norm: false
optimizer: {table_decay: 0.005}
trainer: {batch_size: 4096, monitor: auc}
seed: 2021
