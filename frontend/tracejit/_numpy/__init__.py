"""Traces plain NumPy code."""
