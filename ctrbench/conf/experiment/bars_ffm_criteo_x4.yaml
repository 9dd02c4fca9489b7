# @package _global_
defaults:
  - shared/bars
  - override /data: criteo_x4
  - override /model: ffm
  - override /optimizer: adam

model: {embed_dim: 4}
optimizer: {table_decay: 1.0e-6, weight_decay: 1.0e-6}
trainer: {batch_size: 10000, monitor: auc-logloss}
seed: 2019
