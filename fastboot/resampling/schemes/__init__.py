"""The public sampling schemes."""
