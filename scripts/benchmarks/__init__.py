"""The workloads behind scripts/benchmark."""
