"""From replicates to confidence intervals and p-values."""
