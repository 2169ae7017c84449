"""Everything but the editor and the terminal."""
