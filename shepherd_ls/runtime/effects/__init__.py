"""Calls that reach beyond the jail, and taking them back."""
