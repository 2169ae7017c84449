"""The `overlay` backend."""
