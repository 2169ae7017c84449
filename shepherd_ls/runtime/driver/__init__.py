"""What a run's owner does: it joins the trace, the jail, the agent and the supervisors."""
