"""`doctor --self-test`: trying the jail on this machine, on fixtures of its own."""
