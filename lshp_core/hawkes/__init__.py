"""The Long- and Short-term Hawkes Process. See docs/model.md for the mathematics."""
