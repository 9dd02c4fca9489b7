# Later entries win: an experiment over the groups, and the command line over everything.
defaults:
  - _self_
  - data: criteo
  - model: xdeepfm
  - optimizer: auto
  - trainer: default
  - experiment: null
