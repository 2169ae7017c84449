"""Run coding agents in a jail, and review what they did as a proposal."""

__version__ = "0.1.0"
