"""Proposals as Git patches and branches, and patches as proposals."""
