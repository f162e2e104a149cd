"""Array primitives and Numba support that are independent of the bootstrap."""
