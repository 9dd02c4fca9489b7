"""Each column's role, and how each kind of cell is parsed."""
