"""From raw chunks to cached splits."""
