"""One short file per model."""
