"""Counter-based random streams, exact variates and hashes of labels."""
