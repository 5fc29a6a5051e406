"""The `Analysis` API: a log and its recipe, their cached results, and the .lshp file format."""
