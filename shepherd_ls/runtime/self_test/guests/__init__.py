"""Programs that are copied into a scratch project. They import only the standard library."""
