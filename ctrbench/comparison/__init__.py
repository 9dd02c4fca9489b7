"""Finding runs, grouping their seeds, and ranking them with intervals."""
