"""The packaged Hydra configs."""
