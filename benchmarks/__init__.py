"""Benchmarks: an asv suite, a comparison with other libraries, and a coverage simulation."""
