# Later entries win: an experiment over the groups, and the command line over everything.
defaults:
  - _self_
  - data: criteo
  - model: xdeepfm
  - optimizer: auto
  - trainer: default
  - experiment: null

device: auto  # `auto` (a GPU if there is one), `cpu`, `cuda` or `cuda:N`
seed: 1  # changes the first weights and the order of rows, never the split
init_from: null  # a finished run to warm-start from
outputs: outputs  # the folder in which runs and sweeps get their own folders
