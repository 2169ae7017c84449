"""The host's relay between a jailed agent and its model. It holds the key."""
