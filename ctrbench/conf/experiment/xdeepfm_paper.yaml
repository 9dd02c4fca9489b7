# @package _global_
# The Criteo settings of Lian et al. (2018). What the paper leaves open keeps its default.
defaults:
  - override /data: criteo
  - override /model: xdeepfm
  - override /optimizer: adam

data: {split: random, find_copies: false}
model:
  embed_dim: 10
  H_size_list: [200, 200, 200]
  hidden_dim_list: [400, 400]
  dropout: 0.0
  cin_bias: false
optimizer: {lr: 1.0e-3, table_decay: 1.0e-4, weight_decay: 0.0, table_updates: dense}
trainer: {batch_size: 4096, average: 0.0}
