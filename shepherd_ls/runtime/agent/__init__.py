"""The coding agent: its loop, its tools and the providers of its turns."""
