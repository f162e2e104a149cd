"""The positive class of scorers in `evaluate`."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB

import fastboot as fb

X = np.random.default_rng(0).normal(size=(60, 2))
IS_BAD = X[:, 0] + X[::-1, 1] > 0
LABELS = np.where(IS_BAD, "bad", "good")
OPTIONS = {"n_resamples": 3, "performance": False, "random_state": 0}
RECALL_OF_BAD = make_scorer(recall_score, pos_label="bad")


@pytest.mark.parametrize("scoring", [RECALL_OF_BAD, lambda m, X, y: RECALL_OF_BAD(m, X, y)])
def test_default_positive_class_is_not_reported_for_a_scorer_with_its_own(scoring):
    assert "positive class" not in str(fb.evaluate(GaussianNB(), X, LABELS, scoring, **OPTIONS))
    mixed = fb.evaluate(GaussianNB(), X, LABELS, ["roc_auc", scoring], **OPTIONS)
    assert "unless a scorer sets its own" in str(mixed)


def test_pos_label_that_a_scorer_would_ignore_is_rejected():
    y = IS_BAD.astype(int)
    with pytest.raises(ValueError, match="pos_label=0 is not passed to the scorer 'recall_score'"):
        fb.evaluate(GaussianNB(), X, y, make_scorer(recall_score), pos_label=0, **OPTIONS)
    scorers = [make_scorer(recall_score, pos_label=0), make_scorer(f1_score, average="macro")]
    result = fb.evaluate(GaussianNB(), X, y, ["recall", *scorers], pos_label=0, **OPTIONS)
    assert result.estimate[0] == pytest.approx(result.estimate[1])
