# @package _global_
# How every BARS run trains: dense Adam with clipping, and a tenfold lower rate after each miss.
model:
  init_std: 1.0e-4
optimizer:
  lr: 1.0e-3
  weight_decay: 0.0
  table_updates: dense
  clip_norm: 10.0
trainer:
  epochs: 100
  evals_per_epoch: 1
  patience: 2
  lr_decay: 0.1
  average: 0.0
