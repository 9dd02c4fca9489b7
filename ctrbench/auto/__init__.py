"""`ctrbench auto`: a short search over our own models, and a blend of what it finds."""
