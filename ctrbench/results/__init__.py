"""The run folder, and the comparison of runs. Knows no torch."""
