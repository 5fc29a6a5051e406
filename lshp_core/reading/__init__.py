"""Read a source into an Arrow table, and convert that table to an `EventLog`."""
