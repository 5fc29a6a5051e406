"""Comparison of models on held-out events. docs/comparison.md describes the protocol."""
