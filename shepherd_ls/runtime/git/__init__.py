"""Git work: the commits that a run made, and committing what the user accepted."""
