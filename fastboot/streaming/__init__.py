"""Statistics and metrics of lazy tables, from sums within random buckets.

A scan reads the table in one or more passes, and reduces it to sums that fit in memory. Terms:

- A *bucket* is a random set of rows or groups, assigned by hash. Buckets are the resampled units.
- A *cell* is one combination of the labels in `by` and `between`.
- A *pattern* is the rows of one cell that have the same missing-value pattern.
- An *entry* is one nonempty (pattern, bucket) pair.
- The *representative rows* are a few real rows per pattern, which determine labels and metadata.
- The *padding rows* are appended to a chunk so that it passes the in-memory validation.

Cells and patterns are identified by hashes, so chunks agree on them without communication.
"""
