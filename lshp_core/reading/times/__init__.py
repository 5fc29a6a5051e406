"""Stage 3: parse the time column."""
