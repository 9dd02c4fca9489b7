# @package _global_
# Which CIN depth is best, and is the difference real?
defaults:
  - override /model: xdeepfm

hydra:
  sweeper:
    params:
      model.cin_depth: 1,2,3,4
      seed: 1,2,3
