"""The loss and Adam's step.

At batch 4, torch's dispatch costs far more than their arithmetic; with a huge input layer, each pass over
the weights does.
"""

import math
from typing import Any

import numpy as np

from qtlbench.heads.simulators.lanes import (
    Pointer,
    address,
    aligned,
    inlined,
    keep_alive,
    kernel,
    lane_count,
    load,
    offset,
    prefetch,
    root,
    splat,
    store,
    total,
)

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8  # torch's defaults
FUSED_BATCH = 4
_VECTORS_AHEAD = 32  # the processor's own prefetching stops at each page

# Each model's decay factor and learning rate (2, models), Adam's two corrections, and its epsilon.
Schedule = tuple[np.ndarray, float, float, float]
Rates = tuple[float, float, float]  # of one model: its decay factor, corrected step size and epsilon
Four = tuple[Any, Any, Any, Any]


@kernel
def cross_entropy(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """The gradient of each model's mean loss, with a weight for each class. `labels` is (models, batch).
    Adds the weighted losses and right answers to sums (2, models)."""
    models, batch, classes = logits.shape
    gradient = np.empty_like(logits)
    for model in range(models):
        for example in range(batch):
            scores, label = logits[model, example], labels[model, example]
            best = np.argmax(scores)
            total = 0.0
            for k in range(classes):
                gradient[model, example, k] = math.exp(scores[k] - scores[best])
                total += gradient[model, example, k]
            for k in range(classes):
                error = gradient[model, example, k] / total - (k == label)
                gradient[model, example, k] = weights[label] * error / batch
            sums[0, model] += weights[label] * (math.log(total) + scores[best] - scores[label])
            sums[1, model] += weights[label] * (best == label)
    return gradient


@inlined
def _rates(schedule: Schedule, model: int) -> Rates:
    own, of_squares, of_means, epsilon = schedule
    return own[0, model], own[1, model] * of_squares / of_means, epsilon


@inlined
def _constants(make: Any, like: Pointer, rates: Rates) -> tuple:
    betas = make(like, BETA1), make(like, 1 - BETA1), make(like, BETA2), make(like, 1 - BETA2)
    return betas, (make(like, rates[0]), make(like, rates[1]), make(like, rates[2]))


@inlined
def _scalar(like: Pointer, value: float) -> Any:
    return np.float32(value)


@inlined
def _vector(like: Pointer, value: float) -> Any:
    return splat(like, value)


@inlined
def _adam(weight: Any, mean: Any, square: Any, gradient: Any, constants: tuple) -> tuple[Any, Any, Any]:
    """For numbers or for vectors."""
    (keep_mean, new_mean, keep_square, new_square), (decay, step, epsilon) = constants
    mean = keep_mean * mean + new_mean * gradient
    square = keep_square * square + new_square * gradient * gradient
    return decay * weight - step * mean / (root(square) + epsilon), mean, square


@kernel
def adam(
    weights: np.ndarray, means: np.ndarray, squares: np.ndarray, gradients: np.ndarray, schedule: Schedule
) -> None:
    """All arrays are (models, size)."""
    for model in range(len(weights)):
        w, m, v = address(weights[model]), address(means[model]), address(squares[model])
        g, constants = address(gradients[model]), _constants(_scalar, w, _rates(schedule, model))
        for i in range(weights.shape[1]):
            w[i], m[i], v[i] = _adam(w[i], m[i], v[i], g[i], constants)


@inlined
def _step_unit(row: tuple, size: int, g: Four, x: Four, upcoming: Four, rates: Rates) -> Four:
    """Step one unit's weights by the gradient g . x. Gives their products with the upcoming examples."""
    (weights, means, squares), lanes = row, lane_count(row[0])
    g0, g1, g2, g3 = splat(weights, g[0]), splat(weights, g[1]), splat(weights, g[2]), splat(weights, g[3])
    a = b = c = d = splat(weights, 0)
    for i in range(size // lanes):
        gradient = g0 * load(x[0], i) + g1 * load(x[1], i) + g2 * load(x[2], i) + g3 * load(x[3], i)
        for array in row:
            prefetch(array, i + _VECTORS_AHEAD)
        old = load(weights, i), load(means, i), load(squares, i)
        w, mean, square = _adam(old[0], old[1], old[2], gradient, _constants(_vector, weights, rates))
        a, b = a + w * load(upcoming[0], i), b + w * load(upcoming[1], i)
        c, d = c + w * load(upcoming[2], i), d + w * load(upcoming[3], i)
        store(weights, i, w)
        store(means, i, mean)
        store(squares, i, square)
    y0, y1, y2, y3 = total(a), total(b), total(c), total(d)
    for i in range(size - size % lanes, size):
        part = g[0] * x[0][i] + g[1] * x[1][i] + g[2] * x[2][i] + g[3] * x[3][i]
        constants = _constants(_scalar, weights, rates)
        weights[i], means[i], squares[i] = _adam(weights[i], means[i], squares[i], part, constants)
        y0, y1 = y0 + weights[i] * upcoming[0][i], y1 + weights[i] * upcoming[1][i]
        y2, y3 = y2 + weights[i] * upcoming[2][i], y3 + weights[i] * upcoming[3][i]
    return y0, y1, y2, y3


@inlined
def _padded(examples: np.ndarray, rows: np.ndarray) -> Four:
    """Copy up to four examples into aligned rows, and fill the rest with zeros."""
    for example in range(FUSED_BATCH):
        for feature in range(rows.shape[1]):
            given = example < examples.shape[0] and feature < examples.shape[1]
            rows[example, feature] = examples[example, feature] if given else 0
    return address(rows[0]), address(rows[1]), address(rows[2]), address(rows[3])


@kernel
def adam_layer(
    state: tuple,
    inputs: np.ndarray,
    outputs: np.ndarray,
    schedules: tuple[Schedule, Schedule],
    upcoming: np.ndarray,
) -> np.ndarray:
    """A linear layer's step from its gradient's factors, of at most FUSED_BATCH examples. The same pass over
    the weights gives the stepped layer's result for the upcoming examples. `schedules` are the weights'
    and the biases'."""
    weights, means, squares = address(state[0]), address(state[1]), address(state[2])
    (models, batch, size), units = inputs.shape, outputs.shape[2]
    results = np.empty((models, upcoming.shape[1], units), inputs.dtype)
    rows = aligned(2 * FUSED_BATCH, -(-size // lane_count(weights)), inputs)
    biases, bias_means, bias_squares = state[3:]
    zero = np.float32(0)
    for m in range(models):
        rates, constants = _rates(schedules[0], m), _constants(_scalar, weights, _rates(schedules[1], m))
        x, ahead = _padded(inputs[m], rows[:FUSED_BATCH]), _padded(upcoming[m], rows[FUSED_BATCH:])
        for unit in range(units):
            g = (
                outputs[m, 0, unit],
                outputs[m, 1, unit] if batch > 1 else zero,
                outputs[m, 2, unit] if batch > 2 else zero,
                outputs[m, 3, unit] if batch > 3 else zero,
            )
            biases[m, unit], bias_means[m, unit], bias_squares[m, unit] = _adam(
                biases[m, unit],
                bias_means[m, unit],
                bias_squares[m, unit],
                g[0] + g[1] + g[2] + g[3],
                constants,
            )
            first = (m * units + unit) * size
            row = offset(weights, first), offset(means, first), offset(squares, first)
            products = _step_unit(row, size, g, x, ahead, rates)
            for example in range(upcoming.shape[1]):
                results[m, example, unit] = products[example] + biases[m, unit]
    keep_alive(rows)
    return results
