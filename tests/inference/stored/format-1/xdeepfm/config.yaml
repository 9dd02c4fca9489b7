data:
  name: synthetic
  path: train.csv
  valid_path: null
  test_path: test.csv
  format: null
  separator: null
  quote: null
  encoding: utf-8
  columns: []
  header: null
  row_names: false
  pad_rows: false
  missing: []
  decimal: null
  label: click
  positive: null
  negative: []
  weight: null
  group: null
  time: null
  categorical:
  - site
  - ad
  numeric:
  - price
  integer:
  - visits
  multi:
  - tags
  timestamp:
  - time
  ignore: []
  infer: true
  min_count: 2
  hash_buckets: null
  numeric_encoding: interpolated
  numeric_bins: 10
  exact_numbers: false
  merge_missing: false
  multi_separator: null
  pooling: mean
  max_values: 256
  time_format: null
  time_parts:
  - hour
  - weekday
  negative_rate: 1.0
model:
  name: xdeepfm
  _target_: ctrbench.models.xdeepfm.xDeepFM
  embed_dim: 2
  H_size_list:
  - 3
  - 2
  - 2
  cin_activation: identity
  cin_split_half: false
  cin_bias: true
  use_lr: true
  use_dnn: true
  hidden_dim_list:
  - 4
  - 3
  dropout: 0.2
  batch_norm: true
  init_std: 0.3
optimizer:
  name: adam
  lr: 0.001
  weight_decay: 0.0
  table_rule: adagrad
  table_lr: 0.5
  table_decay: 0.0025
  linear_lr: 0.064
  linear_decay: 0.0
  table_updates: sparse
  initial_accumulator: 0.0009765625
  clip_norm: 0.0
trainer:
  epochs: 3
  batch_size: 32
  evals_per_epoch: 2
  patience: 4
  monitor: logloss
  lr_decay: 1.0
  average: 0.4
  threads: 2
  precision: float32
  memory_limit_gb: null
  tensorboard: false
device: cpu
seed: 1
init_from: null
