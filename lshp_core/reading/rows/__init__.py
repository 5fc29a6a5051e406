"""Stage 4: reject, deduplicate and order rows, and build the event log."""
