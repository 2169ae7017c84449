"""Immutable layers of files, and the snapshots that stack them."""
