"""The standard input, output and error of a jailed command."""
