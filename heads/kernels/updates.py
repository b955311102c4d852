"""The loss, a linear layer at small batches, and Adam's step.
At batch 4, torch's dispatch costs far more than their arithmetic;
with a huge input layer, each pass over the weights does."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from qtlbench.heads.kernels.lanes import (
    Pointer,
    address,
    inlined,
    kernel,
    lane_count,
    load,
    offset,
    splat,
    total,
)

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8  # torch's defaults
FUSED_BATCH = 4

Rates = tuple[float, float, float]  # weight decay's factor, and the bias-corrected step size and epsilon
Four = tuple[Any, Any, Any, Any]
f32: Callable = np.float32
_vectorised: Callable = njit(cache=True, error_model="numpy", fastmath={"contract"})


@kernel
def cross_entropy(logits: np.ndarray, labels: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The gradient of each model's mean loss. Adds its losses and its right answers to sums (2, models)."""
    models, batch, classes = logits.shape
    gradient = np.empty_like(logits)
    for model in range(models):
        for example in range(batch):
            scores, label = logits[model, example], labels[rows[model, example]]
            best = np.argmax(scores)
            total = 0.0
            for k in range(classes):
                gradient[model, example, k] = math.exp(scores[k] - scores[best])
                total += gradient[model, example, k]
            for k in range(classes):
                gradient[model, example, k] = (gradient[model, example, k] / total - (k == label)) / batch
            sums[0, model] += math.log(total) + scores[best] - scores[label]
            sums[1, model] += best == label
    return gradient


@inlined
def _adam(
    weight: float, mean: float, square: float, gradient: float, rates: Rates
) -> tuple[float, float, float]:
    mean = f32(BETA1) * mean + f32(1 - BETA1) * gradient
    square = f32(BETA2) * square + f32(1 - BETA2) * gradient * gradient
    return f32(rates[0]) * weight - f32(rates[1]) * mean / (np.sqrt(square) + f32(rates[2])), mean, square


@_vectorised
def adam(
    weights: np.ndarray, means: np.ndarray, squares: np.ndarray, gradients: np.ndarray, rates: Rates
) -> None:
    """All arrays are (models, size)."""
    for m in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            weights[m, i], means[m, i], squares[m, i] = _adam(
                weights[m, i], means[m, i], squares[m, i], gradients[m, i], rates
            )


@inlined
def _four_examples(inputs: np.ndarray, model: int) -> Four:
    """Where each of a model's examples starts; in a smaller batch, the last one repeats."""
    _, batch, size = inputs.shape
    first, last = model * batch * size, (batch - 1) * size
    return first, first + min(size, last), first + min(2 * size, last), first + last


@inlined
def _unit_outputs(weights: Pointer, first: int, bias: float, x: Pointer, at: Four, size: int) -> Four:
    """One unit's outputs for four examples."""
    row, lanes = offset(weights, first), lane_count(weights)
    x0, x1, x2, x3 = offset(x, at[0]), offset(x, at[1]), offset(x, at[2]), offset(x, at[3])
    v0 = v1 = v2 = v3 = splat(weights, 0)
    for i in range(size // lanes):
        w = load(row, i)
        v0, v1 = v0 + w * load(x0, i), v1 + w * load(x1, i)
        v2, v3 = v2 + w * load(x2, i), v3 + w * load(x3, i)
    y0, y1, y2, y3 = total(v0) + bias, total(v1) + bias, total(v2) + bias, total(v3) + bias
    for i in range(size - size % lanes, size):
        y0, y1, y2, y3 = y0 + row[i] * x0[i], y1 + row[i] * x1[i], y2 + row[i] * x2[i], y3 + row[i] * x3[i]
    return y0, y1, y2, y3


@_vectorised
def linear(weights: np.ndarray, biases: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """At most FUSED_BATCH examples in one pass over the weights; BLAS would first repack them."""
    (models, batch, features), units = inputs.shape, biases.shape[1]
    results = np.empty((models, batch, units), inputs.dtype)
    for m in range(models):
        at = _four_examples(inputs, m)
        for unit in range(units):
            first = (m * units + unit) * features
            ys = _unit_outputs(address(weights), first, biases[m, unit], address(inputs), at, features)
            for example in range(batch):
                results[m, example, unit] = ys[example]
    return results


@_vectorised
def adam_layer(
    state: tuple, inputs: np.ndarray, outputs: np.ndarray, rates: Rates, upcoming: np.ndarray
) -> np.ndarray:
    """A linear layer's step from its gradient's factors, of at most FUSED_BATCH examples. The same pass
    gives `linear` of the upcoming examples, while each row of weights is in cache."""
    weights, means, squares = address(state[0]), address(state[1]), address(state[2])
    biases, bias_means, bias_squares = state[3:]
    (models, batch, features), units, x = inputs.shape, outputs.shape[2], address(inputs)
    results = np.empty((models, upcoming.shape[1], units), inputs.dtype)
    for m in range(models):
        (a0, a1, a2, a3), at = _four_examples(inputs, m), _four_examples(upcoming, m)
        for unit in range(units):
            g0 = outputs[m, 0, unit]
            g1 = outputs[m, 1, unit] if batch > 1 else f32(0)
            g2 = outputs[m, 2, unit] if batch > 2 else f32(0)
            g3 = outputs[m, 3, unit] if batch > 3 else f32(0)
            first = (m * units + unit) * features
            for f in range(features):
                i, gradient = first + f, g0 * x[a0 + f] + g1 * x[a1 + f] + g2 * x[a2 + f] + g3 * x[a3 + f]
                weights[i], means[i], squares[i] = _adam(weights[i], means[i], squares[i], gradient, rates)
            biases[m, unit], bias_means[m, unit], bias_squares[m, unit] = _adam(
                biases[m, unit], bias_means[m, unit], bias_squares[m, unit], g0 + g1 + g2 + g3, rates
            )
            if upcoming.shape[1]:
                ys = _unit_outputs(weights, first, biases[m, unit], address(upcoming), at, features)
                for example in range(upcoming.shape[1]):
                    results[m, example, unit] = ys[example]
    return results
