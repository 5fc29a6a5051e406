"""The `lshp` command. Its modules defer importing numerical libraries until a command runs."""
