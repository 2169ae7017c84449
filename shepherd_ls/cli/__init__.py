"""The command line: thin callers of the Python API, and how their results look."""
