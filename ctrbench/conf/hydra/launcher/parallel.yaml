# Several jobs at once on this machine, sharing its cores or GPUs. Needs the joblib extra.
defaults:
  - joblib

n_jobs: -1  # one job per core; with GPUs, use their number
batch_size: 1  # jobs are long and uneven, so each goes to the first free worker
