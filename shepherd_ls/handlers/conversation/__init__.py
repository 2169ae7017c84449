"""A run as a conversation: ready items that an editor only has to draw."""
