"""Many runs from one command: planned and checked first, then run here, in parallel or on Slurm."""
