"""Starting a run, going on with one, and acting on it from outside its driver."""
