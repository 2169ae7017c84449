"""How runs, steps and patches look in a terminal."""
