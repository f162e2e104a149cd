"""Type aliases that the whole package shares."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
#: A NumPy scalar inside a kernel, whose type Numba infers.
type Scalar = Any
#: Users' data in any container that `fastboot.inputs` reads.
type Data = Any
#: A scikit-learn estimator, or anything that follows its conventions.
type Estimator = Any
#: A column name, or a label.
type Name = Hashable
#: An option that is on, off or chosen automatically.
type Auto = bool | Literal["auto"]
type Seed = (
    int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | ResolvedSeed | None
)


class ResolvedSeed(NamedTuple):
    """A `random_state` that has been resolved to a key, so that reusing it repeats the draws."""

    key: int


class Frame(Protocol):
    """A data frame of pandas, polars or pyarrow."""

    @property
    def columns(self) -> Any: ...


class Sparse(Protocol):
    """A sparse matrix of SciPy."""

    def tocsr(self) -> Any: ...


class Model(Protocol):
    """An estimator that follows scikit-learn's conventions."""

    @property
    def fit(self) -> Any: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


# The types in public signatures.
type Table = ArrayLike | Frame
#: Labels for each row, in one column or several, or the names of such columns.
type Labels = Table | tuple[ArrayLike, ...] | str
type Features = Table | Sparse
#: A float for a single value, and an array for several.
type Values = float | NDArray[np.float64] | np.timedelta64 | NDArray[np.timedelta64]
type Alternative = Literal["two-sided", "less", "greater"]
type NanPolicy = Literal["raise", "omit"]
type EffectName = Literal["difference", "ratio", "relative", "standardized"]
type MethodName = Literal[
    "auto", "percentile", "basic", "normal", "bca", "studentized", "expanded_percentile",
    "expanded_bca", "wilson", "effective_wilson", "combined_wilson", "tango", "student", "welch",
    "stabilized_t", "wild_t",
    "fieller", "pooled_t", "pooled_fieller", "order_statistics", "expanded_basic", "bias_aware",
]  # fmt: skip
