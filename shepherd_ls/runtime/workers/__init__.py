"""What can take a run's turns."""
