"""Fixtures shared by the tests of the learners."""

import pytest


@pytest.fixture
def run_compiled_and_reference():
    """A function that makes one call twice: with a compiled learner, and with scikit-learn."""

    def run_both(function, model, X, y, *, compiled=True, expect_compiled=True, **options):
        """Return the results of `function` with `compiled` and with `compiled=False`.

        `function` is `fb.evaluate` or `fb.bootstrap_model`, and `compiled` is True or "auto".
        The first result's `compiled` attribute must equal `expect_compiled`, unless that is None.
        `options` go to both calls, and default to `n_resamples=12` and `random_state=0`.
        """
        options = {"n_resamples": 12, "random_state": 0} | options
        actual = function(model, X, y, compiled=compiled, **options)
        if expect_compiled is not None:
            assert actual.compiled == expect_compiled
        return actual, function(model, X, y, compiled=False, **options)

    return run_both
