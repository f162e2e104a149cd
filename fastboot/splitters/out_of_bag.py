"""The bootstrap as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any, Literal, cast

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from fastboot._docs import insert_shared_docs
from fastboot._types import Array, Features, Labels, ResolvedSeed, Seed, Table
from fastboot.inputs.containers import check_row_alignment
from fastboot.inputs.groups import check_group_columns
from fastboot.inputs.labels import encode_columns, list_named_columns, split_label_columns
from fastboot.inputs.options import check_choice, check_integer
from fastboot.metrics.reading import is_continuous
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples, check_scheme
from fastboot.resampling.rng.generator import make_root_key
from fastboot.resampling.sampler import Scheme


@insert_shared_docs
class OutOfBagSplit(BaseCrossValidator):
    """Train on a resample, and test on its out-of-bag rows.

    Parameters
    ----------
    n_splits : int, default 200
        The number of resamples.
    scheme : Scheme, optional
        How units are drawn. The default is `Multinomial()`.
    groups : array-like, optional
        Each group is resampled as one unit. This overrides any `groups` passed to `split`.
    strata : array-like or "y", optional
        Strata whose sizes are preserved. "y" stratifies on the target passed to `split`.
    {random_state}

    Attributes
    ----------
    n_splits : int
        The number of resamples.
    scheme, groups, strata, random_state : object
        As passed.

    See Also
    --------
    fastboot.evaluate : Out-of-bag scores with their corrections for bias.
    BootstrapSplit : Draws the training and test samples from disjoint partitions.

    Notes
    -----
    Every call of `split` yields the same splits. An ordinary resample holds about 63.2% of the
    distinct rows, so out-of-bag scores tend to be pessimistic for a model fitted on all rows [1]_.

    References
    ----------
    .. [1] Efron, B. (1983). Estimating the error rate of a prediction rule: improvement on
       cross-validation. Journal of the American Statistical Association 78, 316-331.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fastboot.splitters import OutOfBagSplit
    >>> cv = OutOfBagSplit(20, strata="y", random_state=0)
    >>> cross_val_score(GaussianNB(), *load_iris(return_X_y=True), cv=cv).shape
    (20,)
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        n_splits: int = 200,
        *,
        scheme: Scheme | None = None,
        groups: Labels | None = None,
        strata: Labels | Literal["y"] | None = None,
        random_state: Seed = None,
    ) -> None:
        check_scheme(scheme)
        self.n_splits = check_integer(n_splits, "n_splits")
        self.scheme, self.groups, self.random_state = scheme, groups, random_state
        self.strata = check_choice(strata, "strata", ["y"]) if isinstance(strata, str) else strata
        self._seed = ResolvedSeed(make_root_key(random_state))

    def get_n_splits(
        self, X: Features | None = None, y: Table | None = None, groups: Labels | None = None
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : array-like, optional
            Ignored. scikit-learn passes them to every splitter.

        Returns
        -------
        int
            The value of `n_splits`.
        """
        return self.n_splits

    def resamples(
        self, X: Features, y: Table | None = None, groups: Labels | None = None
    ) -> Resamples:
        """Return the resamples that `split` uses, for vectorized access.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The data, whose rows are resampled.
        y : array-like, optional
            The class labels, for ``strata="y"``.
        groups : array-like, optional
            Each group is resampled as one unit. Ignored if the splitter has its own `groups`.

        Returns
        -------
        Resamples
            One resample for each split.
        """
        strata: Any = self.strata
        if isinstance(strata, str):
            if y is None or (np.ndim(cast(Any, y)) == 1 and is_continuous(y, "y")):
                raise ValueError('strata="y" needs the target, as class labels: call split(X, y).')
            strata = y
        n = check_row_alignment([("X", X), ("y", y)])
        if self.groups is not None:
            groups = self.groups
        elif groups is not None:
            columns = split_label_columns(groups, "groups", n)
            check_row_alignment([("X", X), *list_named_columns(n, groups=groups, strata=strata)])
            check_group_columns(columns, split_label_columns(strata, "strata", n))
            codes = encode_columns(columns, "groups")
            # lightgbm.cv passes zeros where it has no groups, and one group could not be split.
            groups = codes if codes.any() else None
        labels = {"groups": groups, "strata": strata}
        check_row_alignment([("X", X), *list_named_columns(n, **labels)])
        return Resamples(n, self.n_splits, scheme=self.scheme, random_state=self._seed, **labels)

    def split(
        self, X: Features, y: Table | None = None, groups: Labels | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the training rows and the test rows of each split.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix
            The data, whose rows are resampled.
        y : array-like, optional
            The class labels, for ``strata="y"``.
        groups : array-like, optional
            Each group is resampled as one unit. Ignored if the splitter has its own `groups`.

        Yields
        ------
        train : ndarray of int
            The rows of a resample. With groups they are in ascending order, as from `GroupKFold`
            and as a ranker needs them. Without groups they are in draw order, so that the
            prefixes that `learning_curve` takes are random samples.
        test : ndarray of int
            Its out-of-bag rows, in ascending order.
        """
        resamples = self.resamples(X, y, groups)
        should_sort = cast(Design, resamples._design).units.is_grouped
        for batch in resamples.batches():
            for train, test_mask in zip(batch.indices(), batch.oob(), strict=True):
                yield np.sort(train) if should_sort else train, np.flatnonzero(test_mask)
