"""The implementation of `evaluate`, `compare_models` and `bootstrap_model`, which refit models."""
