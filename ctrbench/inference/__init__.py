"""Working with a finished run: scoring, evaluating, explaining and exporting it."""
