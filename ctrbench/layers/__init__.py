"""The parts that models are built from. Knows no config and no file."""
