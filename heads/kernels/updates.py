"""The loss, a linear layer at small batches, and Adam's step.
At batch 4, torch's dispatch costs far more than their arithmetic;
with a huge input layer, each pass over the weights does."""

import math
from collections.abc import Callable

import numpy as np
from numba import njit

from qtlbench.heads.kernels.lanes import inlined, kernel

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8  # torch's defaults
FUSED_BATCH = 4

Rates = tuple[float, float, float]  # weight decay's factor, and the bias-corrected step size and epsilon
f32 = np.float32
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
def _four_examples(inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    last = len(inputs) - 1
    return inputs[0], inputs[min(1, last)], inputs[min(2, last)], inputs[min(3, last)]


@njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
def linear(weights: np.ndarray, biases: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """At most FUSED_BATCH examples in one pass over the weights; BLAS would first repack them."""
    models, batch, features = inputs.shape
    outputs = np.empty((models, batch, biases.shape[1]), inputs.dtype)
    for m in range(models):
        x0, x1, x2, x3 = _four_examples(inputs[m])
        for unit in range(biases.shape[1]):
            y0 = y1 = y2 = y3 = f32(0)
            for feature in range(np.uint64(features)):
                weight = weights[m, unit, feature]
                y0 += weight * x0[feature]
                y1 += weight * x1[feature]
                y2 += weight * x2[feature]
                y3 += weight * x3[feature]
            sums = y0, y1, y2, y3
            for example in range(batch):
                outputs[m, example, unit] = sums[example] + biases[m, unit]
    return outputs


@_vectorised
def adam_layer(state: tuple, inputs: np.ndarray, outputs: np.ndarray, rates: Rates) -> None:
    """A linear layer's step from its gradient's factors, of at most FUSED_BATCH examples, in one pass."""
    weights, means, squares, biases, bias_means, bias_squares = state
    models, batch, features = inputs.shape
    for m in range(models):
        x0, x1, x2, x3 = _four_examples(inputs[m])
        for unit in range(outputs.shape[2]):
            g0 = outputs[m, 0, unit]
            g1 = outputs[m, 1, unit] if batch > 1 else f32(0)
            g2 = outputs[m, 2, unit] if batch > 2 else f32(0)
            g3 = outputs[m, 3, unit] if batch > 3 else f32(0)
            first = np.uint64(
                unit * features
            )  # unsigned indices are not checked for wrapping, so loops vectorise
            for feature in range(np.uint64(features)):
                i = first + feature
                gradient = g0 * x0[feature] + g1 * x1[feature] + g2 * x2[feature] + g3 * x3[feature]
                weights[m, i], means[m, i], squares[m, i] = _adam(
                    weights[m, i], means[m, i], squares[m, i], gradient, rates
                )
            biases[m, unit], bias_means[m, unit], bias_squares[m, unit] = _adam(
                biases[m, unit], bias_means[m, unit], bias_squares[m, unit], g0 + g1 + g2 + g3, rates
            )
