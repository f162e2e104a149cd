"""Drop-in replacements for other libraries' functions."""
