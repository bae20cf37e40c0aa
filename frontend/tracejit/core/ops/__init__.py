"""Operator objects."""
