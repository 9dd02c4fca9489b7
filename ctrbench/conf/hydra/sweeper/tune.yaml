# Optuna's TPE on the validation value of trainer.monitor. Needs the optuna extra.
n_trials: 30
n_jobs: 1  # trials drawn at a time; raise it together with a parallel launcher
direction: null  # follows from trainer.monitor
sampler:
  seed: 1
  n_startup_trials: 10  # drawn at random, before the scores steer the search
params: null
