"""Stage 1: decode a source into a table of rows."""
