import numba
import numpy as np
import pytest

from fastboot.arrays.simd import (
    LANE_COUNT,
    broadcast_scalar,
    extract_lane,
    find_first_true,
    load_vector,
    reduce_max,
    select_lanes,
    to_float_vector,
)


def test_vector_operations_match_numpy(rng):
    @numba.njit
    def evaluate_expression(floats, integers, start, out):
        a = load_vector(floats, start)
        b = to_float_vector(load_vector(integers, start) + broadcast_scalar(np.int32(2)))
        selected = select_lanes((a < b) & (broadcast_scalar(-1.0) <= a), a * b, (a - b) / (a + b))
        for lane in range(LANE_COUNT):
            out[lane] = extract_lane(selected, lane)
        return find_first_true(broadcast_scalar(reduce_max(selected)) <= selected)

    floats = rng.normal(size=99)
    integers = rng.integers(-4, 4, 99, np.int32)
    out = np.empty(LANE_COUNT)
    for start in range(99 - LANE_COUNT + 1):
        a = floats[start : start + LANE_COUNT]
        b = integers[start : start + LANE_COUNT] + 2
        expected = np.where((a < b) & (a >= -1), a * b, (a - b) / (a + b))
        assert evaluate_expression(floats, integers, start, out) == expected.argmax()
        np.testing.assert_array_equal(out, expected)


def test_load_vector_out_of_bounds_raises_index_error():
    load_maximum = numba.njit(boundscheck=True)(
        lambda floats, start: reduce_max(load_vector(floats, start))
    )
    assert load_maximum(np.arange(20.0), 4) == 19
    with pytest.raises(IndexError):
        load_maximum(np.arange(20.0), 5)
