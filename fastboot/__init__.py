"""A vectorized bootstrap engine: intervals, model validation and bagging."""

from fastboot import metrics, statistics
from fastboot.api.curves import curve
from fastboot.api.predictions import compare_predictions, score_predictions
from fastboot.api.regress import regress
from fastboot.api.samples import bootstrap, compare, compare_samples
from fastboot.arrays.ragged import Ragged
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.rng.generator import uniform_indices
from fastboot.resampling.sampler import Scheme
from fastboot.resampling.schemes.blocks import Blocks
from fastboot.resampling.schemes.buckets import Buckets
from fastboot.resampling.schemes.crossed import Crossed
from fastboot.resampling.schemes.multinomial import Multinomial
from fastboot.resampling.schemes.random_weights import Bayesian, Poisson
from fastboot.resampling.schemes.rao_wu import RaoWu
from fastboot.resampling.schemes.subsample import Subsample
from fastboot.resampling.schemes.weight_limited import WeightLimited
from fastboot.resampling.schemes.wild import Wild
from fastboot.results.comparison import Comparison
from fastboot.results.result import Result

# These import scikit-learn, which takes longer than all the other imports together.
lazy import fastboot.splitters as splitters
lazy from fastboot.api.bootstrap_model import bootstrap_model
lazy from fastboot.api.compare_models import compare_models
lazy from fastboot.api.evaluate import evaluate
lazy from fastboot.ensemble.classifier import BaggingClassifier
lazy from fastboot.ensemble.regressor import BaggingRegressor
lazy from fastboot.model_evaluation.evaluation import Evaluation

__version__ = "0.1.0"
__all__ = [
    "BaggingClassifier",
    "BaggingRegressor",
    "Bayesian",
    "Blocks",
    "Buckets",
    "Comparison",
    "Crossed",
    "Evaluation",
    "Multinomial",
    "Poisson",
    "Ragged",
    "RaoWu",
    "Resamples",
    "Result",
    "Scheme",
    "Subsample",
    "WeightLimited",
    "Wild",
    "bootstrap",
    "bootstrap_model",
    "compare",
    "compare_models",
    "compare_predictions",
    "compare_samples",
    "curve",
    "evaluate",
    "metrics",
    "regress",
    "score_predictions",
    "splitters",
    "statistics",
    "uniform_indices",
]
