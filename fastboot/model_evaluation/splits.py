"""The training and test rows of `evaluate`, from a resampling design or from a splitter."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import Ragged
from fastboot.estimation.request import Request
from fastboot.inputs.rows import ValidatedData
from fastboot.intervals.gathering import check_replicate_memory
from fastboot.learners.problem import FULL_SAMPLE_IDS, FitProblem
from fastboot.learners.template import is_unseeded
from fastboot.resampling.design import Design
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units
from fastboot.splitters import OutOfBagSplit


def draw_training_tile(design: Design, resample_ids: range) -> Tile:
    """Return resamples whose rows are in the order of X, which an estimator may depend on.

    Blocks stay in draw order, because sorting would put duplicates between consecutive rows.
    """
    if design.properties.block_length > 1 or design.is_fractional:
        return design.make_tile(resample_ids)
    tile = Tile.from_counts(design.draw_counts(resample_ids), Units.from_labels(design.n))
    tile.resample_ids = resample_ids
    return tile


@dataclass
class ResampledSplits:
    """Splits that train on each resample, and test on its out-of-bag rows."""

    design: Design
    resample_ids: range

    def __len__(self) -> int:
        return len(self.resample_ids)

    def make_tile(self, split_indices: range) -> tuple[Tile, Ragged]:
        """Return the training tile and the test rows of the splits at `split_indices`."""
        resample_ids = self.resample_ids[split_indices.start : split_indices.stop]
        training_tile = draw_training_tile(self.design, resample_ids)
        counts = training_tile.row_counts
        test_rows = np.empty(counts.size + 1, np.int32)
        offsets = np.zeros(len(counts) + 1, np.int64)
        _find_out_of_bag_rows(counts, test_rows, offsets)
        return training_tile, Ragged(test_rows[: offsets[-1]], offsets)


@kernel
def _find_out_of_bag_rows(counts: Array, rows: Array, offsets: Array) -> None:
    """Write the rows with `counts[b, row] == 0` to `rows[offsets[b] : offsets[b + 1]]`.

    `counts` has shape (resamples, n), `rows` has `counts.size + 1` entries, and `offsets` has
    shape (resamples + 1,) and starts with 0.
    """
    length = np.uint64(0)
    for b in range(len(counts)):
        for row in range(counts.shape[1]):
            rows[length] = row  # An optimization: the unconditional write avoids a branch.
            length += np.uint64(counts[b, row] == 0)
        offsets[b + 1] = length


class ListedSplits:
    """The splits of a scikit-learn splitter, stored as row indices."""

    def __init__(self, splitter: Any, problem: FitProblem) -> None:
        self._row_count = problem.n
        all_rows = np.arange(problem.n, dtype=np.int32)
        splits = list(splitter.split(problem.X, problem.y, problem.groups))
        if not splits:
            raise ValueError("cv must yield at least one split, got none.")
        try:  # Indexing also converts masks and negative indices to row indices.
            self._training_rows, self._test_rows = (
                Ragged.from_arrays(
                    [all_rows[indexer] if len(indexer) else all_rows[:0] for indexer in indexers]
                )
                for indexers in zip(*splits, strict=True)
            )
        except IndexError as error:
            raise ValueError(
                f"cv must yield row indices below {problem.n}, counted after rows with missing "
                f"values are dropped: {error}."
            ) from error

    def __len__(self) -> int:
        return len(self._training_rows)

    def make_tile(self, split_indices: range) -> tuple[Tile, Ragged]:
        """Return the training tile and the test rows of the splits at `split_indices`."""
        split_slice = slice(split_indices.start, split_indices.stop)
        tile = Tile.from_rows(self._training_rows[split_slice], self._row_count, split_indices)
        return tile, self._test_rows[split_slice]


def make_resampled_splits(
    request: Request, validated: ValidatedData, cv: Any
) -> ResampledSplits | None:
    """Return the out-of-bag splits, or None if `cv` is a splitter other than `OutOfBagSplit`."""
    design_options = request.scheme, request.resamples, validated.strata
    if cv is None:
        check_replicate_memory(1, request.n_resamples)
        splits = ResampledSplits(request.make_design(validated), request.resample_ids)
    elif any(option is not None for option in design_options):
        raise ValueError("cv cannot be combined with scheme, strata or resamples. Pass only one.")
    elif type(cv) is OutOfBagSplit:
        check_replicate_memory(1, cv.n_splits)
        resamples: Any = cv.resamples(validated.passthrough[0], validated.data[0], validated.groups)
        splits = ResampledSplits(resamples._design, resamples._resample_ids)
    else:
        return None
    splits.design.require_indices("evaluate")
    return splits


def make_deterministic_splitter(cv: Any, problem: FitProblem) -> Any:
    """Return a splitter for `cv` of which every deep copy yields the same splits."""
    if isinstance(cv, int | np.integer) and problem.groups is not None:
        splitter_type = GroupKFold if problem.labels is None else StratifiedGroupKFold
        return splitter_type(cv)
    splitter = copy.deepcopy(check_cv(cv, problem.y, classifier=is_classifier(problem.estimator)))
    if is_unseeded(splitter):
        splitter.random_state = int(problem.derive_seeds(FULL_SAMPLE_IDS)[0])
    return splitter
