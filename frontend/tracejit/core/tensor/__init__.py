"""Helpers for Tensors, their dtypes and dumped graphs."""
