"""Baseline models for the comparison with LSHP."""
