"""Storing and restoring a cell's processes with CRIU."""
