"""The properties fail when a fault is injected into the public functions."""

import numpy as np
import pytest

import fastboot as fb

from .calls import Call
from .invariances import assert_invariant
from .outcomes import Runner
from .properties import assert_matches_reference


def inject_fault(monkeypatch, **overrides):
    """Make `fb.bootstrap` use `overrides` in place of the arguments that it is given."""
    bootstrap = fb.bootstrap
    monkeypatch.setattr(fb, "bootstrap", lambda *args, **kw: bootstrap(*args, **kw | overrides))


@pytest.mark.parametrize(
    ("call", "overrides"),
    [
        (Call(weights="real"), {"sample_weight": None}),
        (Call(frequencies="positive"), {"frequencies": None}),
        (Call(segments="balanced"), {"by": np.tile(["s0", "s1"], 15)}),
    ],
)
def test_reference_detects_ignored_argument(monkeypatch, call, overrides):
    inject_fault(monkeypatch, **overrides)
    result = Runner().run(call)
    with pytest.raises(AssertionError, match="estimate"):
        assert_matches_reference(call, result)


def test_invariance_detects_ignored_seed(monkeypatch):
    inject_fault(monkeypatch, random_state=None)
    with pytest.raises(AssertionError, match="replicates"):
        assert_invariant(Runner(), Call(), container="list")


def test_runner_accepts_own_error():
    assert Runner().run(Call(confidence_level=95)) is None


def test_runner_propagates_error_from_library(monkeypatch):
    monkeypatch.setattr(fb, "bootstrap", lambda *args, **kwargs: np.quantile([1.0], 2))
    with pytest.raises(ValueError, match="Quantiles"):
        Runner().run(Call())
