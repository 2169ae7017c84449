"""External agents: what each one needs, installing it, and its sign-in."""
