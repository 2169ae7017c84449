"""Proposals: hunks, their place in today's text, and the only code that writes the workspace."""
