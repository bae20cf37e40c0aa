"""Helpers around modules and dumped graphs."""
