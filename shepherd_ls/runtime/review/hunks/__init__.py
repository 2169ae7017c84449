"""Cutting a change into hunks, and finding them again in a text."""
