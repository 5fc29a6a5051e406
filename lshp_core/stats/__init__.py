"""Hypothesis tests, corrections for multiple testing, confidence intervals and the AUC."""
