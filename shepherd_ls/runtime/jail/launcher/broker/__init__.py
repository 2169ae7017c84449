"""Answering the system calls that Landlock cannot judge in a `clone` cell."""
