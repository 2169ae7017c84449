"""Holding a run's hunks against the user's files as they are now."""
