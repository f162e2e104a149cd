"""Random streams, sampling schemes and `Resamples`."""
