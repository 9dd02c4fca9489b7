# One Slurm array, a task per job. Needs the slurm extra, and folders that every node can reach.
defaults:
  - submitit_slurm

name: ctrbench
partition: null
cpus_per_task: 8
gpus_per_node: null
mem_gb: 32
timeout_min: 240
max_num_timeout: 3  # a job that runs out of time is queued again and continues from its checkpoint
