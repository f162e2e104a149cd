"""The public functions. Each validates its arguments and calls a few named steps."""
