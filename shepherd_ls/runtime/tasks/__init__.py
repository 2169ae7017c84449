"""Tasks: functions whose signature says all that a run may do."""
