"""Watching a run and acting on it: verdicts, effects, and the built-in meta-agents."""
