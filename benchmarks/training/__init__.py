"""Whole training steps: forward, backward and update."""
