"""Thin wrappers of the Linux calls that confine a cell."""
