"""Models fitted across resamples, in compiled code or by scikit-learn."""
