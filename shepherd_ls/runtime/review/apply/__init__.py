"""Planning an accept or an undo, and the only code that writes the workspace."""
