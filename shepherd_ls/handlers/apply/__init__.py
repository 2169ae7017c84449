"""Writing a decision into the editor's documents and the user's files."""
