"""L-BFGS (Nocedal and Wright 2006, section 7.2) for many resamples in lockstep."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, reduction_kernel
from fastboot.execution.threads import check_interrupt

_HISTORY_LENGTH = 8
_TOLERANCE = 8e-3  # In standard errors, given that the Hessian is close to the identity.


def minimize_batch(
    compute_gradient: Callable[[Array, Array], Array],
    problem_count: int,
    dimension: int,
    max_steps: int,
) -> tuple[Array, Array]:
    """Minimize `problem_count` functions of `dimension` variables, starting at zero.

    Return the minimizers and the step counts, which are 0 without convergence.
    `compute_gradient(points, active)` returns the gradients of the functions with indices `active`.
    """
    state = _LbfgsState(
        point=np.zeros((problem_count, dimension)),
        gradient=np.zeros((problem_count, dimension)),
        direction=np.zeros((problem_count, dimension)),
        point_changes=np.zeros((problem_count, _HISTORY_LENGTH, dimension)),
        gradient_changes=np.zeros((problem_count, _HISTORY_LENGTH, dimension)),
        accepted_counts=np.full(problem_count, -1),
        is_converged=np.zeros(problem_count, bool),
    )
    step_counts, active = np.zeros(problem_count, np.int32), np.arange(problem_count)
    for step in range(1, max_steps + 1):
        check_interrupt()
        if not len(active):
            break
        trials = state.point[active] + state.direction[active]
        _advance_searches(
            state, active, compute_gradient(trials, active), np.empty(_HISTORY_LENGTH)
        )
        step_counts[active[state.is_converged[active]]] = step
        active = active[~state.is_converged[active]]
    return state.point + state.direction, step_counts


class _LbfgsState(NamedTuple):
    """The state of L-BFGS, with a row for each resample."""

    point: Array
    gradient: Array
    direction: Array
    #: Ring buffers of the latest steps, and of the change in the gradient over each.
    point_changes: Array
    gradient_changes: Array
    #: How many steps have been accepted, or -1 before the first gradient.
    accepted_counts: Array
    is_converged: Array


@reduction_kernel
def _compute_dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inline_kernel
def _add_scaled(target: Array, factor: Scalar, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@reduction_kernel
def _advance_searches(state: _LbfgsState, active: Array, gradients: Array, alphas: Array) -> None:
    """Update the `active` searches from `gradients`, evaluated at `point + direction`.

    `gradients` has shape (active, dimension), and `alphas` is a buffer of _HISTORY_LENGTH floats.
    """
    for a in range(len(active)):
        b, new_gradient = active[a], gradients[a]
        old_gradient, direction = state.gradient[b], state.direction[b]
        accepted_count = state.accepted_counts[b]
        point_changes, gradient_changes = state.point_changes[b], state.gradient_changes[b]
        if accepted_count >= 0:
            old_derivative = _compute_dot(old_gradient, direction)
            new_derivative = _compute_dot(new_gradient, direction)
            if new_derivative > -0.5 * old_derivative:  # The step overshot, so backtrack.
                step_fraction = min(old_derivative / (old_derivative - new_derivative), 0.7)
                _add_scaled(direction, step_fraction - 1, direction)
                continue
            newest = accepted_count % _HISTORY_LENGTH
            for i in range(len(new_gradient)):
                point_changes[newest, i] = direction[i]
                gradient_changes[newest, i] = new_gradient[i] - old_gradient[i]
            _add_scaled(state.point[b], 1.0, direction)
        accepted_count = state.accepted_counts[b] = accepted_count + 1
        for i in range(len(new_gradient)):
            old_gradient[i], direction[i] = new_gradient[i], -new_gradient[i]
        # The two-loop recursion (Nocedal 1980), in which `alphas` are the first loop's factors.
        oldest = max(accepted_count - _HISTORY_LENGTH, 0)
        for step in range(accepted_count - 1, oldest - 1, -1):
            k = step % _HISTORY_LENGTH
            curvature = _compute_dot(point_changes[k], gradient_changes[k])
            alphas[k] = _compute_dot(point_changes[k], direction) / curvature
            _add_scaled(direction, -alphas[k], gradient_changes[k])
        for step in range(oldest, accepted_count):
            k = step % _HISTORY_LENGTH
            curvature = _compute_dot(point_changes[k], gradient_changes[k])
            beta = _compute_dot(gradient_changes[k], direction) / curvature
            _add_scaled(direction, alphas[k] - beta, point_changes[k])
        state.is_converged[b] = (
            max(_compute_dot(direction, direction), _compute_dot(new_gradient, new_gradient))
            < _TOLERANCE**2
        )
