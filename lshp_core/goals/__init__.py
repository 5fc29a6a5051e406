"""Goal analysis: drivers, attribution and per-user conversion probabilities."""
