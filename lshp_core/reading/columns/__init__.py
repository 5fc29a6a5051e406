"""Stage 2: detect the export's layout, and assign roles to columns."""
