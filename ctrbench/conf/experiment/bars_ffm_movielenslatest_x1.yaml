# @package _global_
defaults:
  - shared/bars
  - override /data: movielenslatest_x1
  - override /model: ffm
  - override /optimizer: adam

model: {embed_dim: 10}
optimizer: {table_decay: 1.0e-6, weight_decay: 1.0e-6}
trainer: {batch_size: 4096, monitor: auc}
seed: 2021
