"""What travels between the editor and the server, and how each side spells it."""
