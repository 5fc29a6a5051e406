"""LSHP+: a gated mixture of experts, and a hazard model for times. See docs/forecasts.md."""
