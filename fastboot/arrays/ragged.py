"""Index arrays of differing lengths."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastboot._types import Array


class Ragged(Sequence[Array]):
    """A sequence of index arrays, where item b is ``values[offsets[b]:offsets[b + 1]]``.

    `Resamples.indices` returns one if the resamples can differ in length.

    Parameters
    ----------
    values : ndarray of int
        The concatenation of all the arrays.
    offsets : ndarray of int, of shape (n_arrays + 1,)
        The start index of each array in `values`, followed by the end index of the last.

    Attributes
    ----------
    values, offsets : ndarray
        As passed, without a copy.

    See Also
    --------
    Resamples.indices : The rows of each resample.

    Notes
    -----
    An item is a view of `values`, and a slice is again a `Ragged`. The lengths of the items are
    ``np.diff(offsets)``.

    Examples
    --------
    >>> import fastboot as fb
    >>> draws = fb.Resamples(5, 3, scheme=fb.Poisson(), random_state=0).indices()
    >>> len(draws), sum(len(rows) for rows in draws) == len(draws.values)
    (3, True)
    """

    def __init__(self, values: Array, offsets: Array) -> None:
        self.values, self.offsets = values, offsets

    @classmethod
    def from_arrays(cls, parts: Sequence[Array]) -> Ragged:
        """Concatenate index arrays into a `Ragged`.

        Parameters
        ----------
        parts : sequence of ndarray
            Vectors of indices.

        Returns
        -------
        Ragged
            A copy of `parts`, as int32.
        """
        values = np.concatenate([np.empty(0, np.int32), *parts], dtype=np.int32)
        return cls(values, compute_offsets(np.array([len(part) for part in parts], np.int64)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, slice):
            selected = range(len(self))[item]
            if selected.step != 1 or not selected:
                return Ragged.from_arrays([self[b] for b in selected])
            offsets = self.offsets[selected.start : selected.stop + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        b = range(len(self))[operator.index(item)]
        return self.values[self.offsets[b] : self.offsets[b + 1]]

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} arrays, {len(self.values)} indices>"


def compute_offsets(lengths: Array) -> Array:
    """Return the start index of each concatenated array of `lengths`, then the total length."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def compute_slices(lengths: Iterable[int]) -> list[slice]:
    """Return the slice of each array in a concatenation of arrays with the given `lengths`."""
    offsets = [0, *itertools.accumulate(lengths)]
    return list(itertools.starmap(slice, itertools.pairwise(offsets)))
