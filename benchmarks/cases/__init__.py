"""The workloads, which both asv and the comparison run, and the cases of the comparison."""
