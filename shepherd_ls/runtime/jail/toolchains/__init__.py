"""What a jail is shown of the user's programs and their settings."""
