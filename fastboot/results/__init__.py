"""Result objects: labeled estimates, with their tables and plots."""
