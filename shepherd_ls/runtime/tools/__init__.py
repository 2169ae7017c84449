"""The tools that a model may call in the jail."""
