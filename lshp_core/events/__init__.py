"""The in-memory event log, with its properties, cleaning and segmentation."""
