"""Typed steps, and the append-only record of runs that holds them."""
