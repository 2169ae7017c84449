"""The language server's handlers. Each converts, calls the runtime, and converts back."""
