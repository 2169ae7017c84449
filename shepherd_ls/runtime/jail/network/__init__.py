"""What a jail may reach over the network, and how."""
