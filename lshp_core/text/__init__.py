"""Formatting, parsing and escaping of text."""
