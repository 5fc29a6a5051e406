"""Funnels, flows, retention and change detection. None requires a fitted model."""
