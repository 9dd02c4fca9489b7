# @package _global_
# Every model, each with its default settings.
hydra:
  sweeper:
    params:
      model: lr,fm,ffm,dnn,deepfm,dcn,dcnv2,finalmlp,xdeepfm
      seed: 1,2,3
