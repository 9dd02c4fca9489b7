# Optuna's TPE on the validation value of trainer.monitor. Needs the optuna extra.
defaults:
  - optuna

n_trials: 30
n_jobs: 1  # trials drawn at a time; raise it together with a parallel launcher
