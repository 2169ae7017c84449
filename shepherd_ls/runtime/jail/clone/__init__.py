"""The `clone` backend."""
