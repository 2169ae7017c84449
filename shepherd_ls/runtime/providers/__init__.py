"""Where the built-in agent gets its turns from."""
