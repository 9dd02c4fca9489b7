"""From raw files to integer arrays. Knows no model."""
