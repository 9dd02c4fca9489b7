"""Files as chunks of Arrow columns, with one reader for each format."""
