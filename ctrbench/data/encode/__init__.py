"""The encoder, and one file for each kind of field."""
