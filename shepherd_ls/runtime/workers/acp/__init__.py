"""The worker that drives an external agent over the Agent Client Protocol."""
