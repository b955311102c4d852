"""scikit-learn's classifiers on the full features, tuned on the same validation rows as the heads.

Each function yields its candidates as the arrays of a `Predictor`. The lowest validation loss is kept.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from qtlbench.heads.costs import EXACT_KERNEL_ROWS, landmarks
from qtlbench.heads.predictors import Predictor
from qtlbench.heads.training.dataset import Task
from qtlbench.heads.training.protocol import Split, TrainingSettings
from qtlbench.heads.training.stopping import MIN_GAIN, Record

_FAIR = TrainingSettings(protocol="fair")  # the baselines wait for an improvement as long as its heads do
MOST_ROUNDS = 500  # of boosting, and epochs of the network
_WIDE = 64  # features; past this the trees look at coarser bins and a share of the features
_SCORED_ROWS = 2000  # of training, for the one point of a baseline's training curve

Arrays = dict[str, np.ndarray]


class Baseline(NamedTuple):
    choice: dict[str, float]
    arrays: Arrays
    converged: bool = True


class Rows(NamedTuple):
    """A split as scikit-learn takes it: labels count only the classes that training has."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def fit_baseline(name: str, task: Task, seed: int) -> tuple[Baseline, Predictor, list[float]]:
    """The best candidate, as a module too, and its point on each of CURVES."""
    present = np.bincount(task.train.labels, minlength=task.classes) > 0
    train, validation = (_rows(task, split, present) for split in (task.train, task.validation))
    with warnings.catch_warnings(), threadpool_limits(1), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # `converged` says so
        candidates = [(fit, _predictor(fit.arrays, present)) for fit in _FITS[name](train, validation, seed)]
        found = [(_scores(task, task.validation, module), fit, module) for fit, module in candidates]
        scores, fit, module = min(found, key=lambda entry: entry[0][0])
        stride = len(train.y) // _SCORED_ROWS + 1
        sample = Split(task.train.vectors[::stride], task.train.labels[::stride])
        return fit, module, [*_scores(task, sample, module), *scores]


@torch.no_grad()
def logits_of(module: Predictor, vectors: np.ndarray) -> torch.Tensor:
    return torch.cat([module(chunk) for chunk in torch.from_numpy(vectors).split(512)])


def _rows(task: Task, split: Split, present: np.ndarray) -> Rows:
    known = present[split.labels]
    x, labels = split if known.all() else (split.vectors[known], split.labels[known])
    return Rows(
        x, (present.cumsum() - 1)[labels], task.class_weights(split)[labels] if task.balanced else None
    )


def _predictor(arrays: Arrays, present: np.ndarray) -> Predictor:
    """With a column for every class. Of two classes, scikit-learn scores only the second."""
    columns = np.flatnonzero(present)[-arrays["weight"].shape[1] :]
    weight, bias = np.zeros((len(arrays["weight"]), len(present))), np.zeros(len(present))
    weight[:, columns], bias[columns] = arrays["weight"], arrays["bias"]
    whole = arrays | {"weight": weight, "bias": bias, "present": present}
    return Predictor({name: torch.tensor(value) for name, value in whole.items()})


def _scores(task: Task, split: Split, module: Predictor) -> list[float]:
    return _loss_and_accuracy(
        logits_of(module, split.vectors).numpy(), split.labels, task.class_weights(split)[split.labels]
    )


def _loss_and_accuracy(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> list[float]:
    logs = log_softmax(_every_class(logits), axis=1)
    each = -logs[np.arange(len(labels)), labels], logs.argmax(axis=1) == labels
    return np.average(each, axis=1, weights=weights).tolist()


def _every_class(logits: np.ndarray) -> np.ndarray:
    return np.pad(logits, ((0, 0), (int(logits.shape[1] == 1), 0)))


def _logistic(train: Rows, validation: Rows, seed: int) -> Iterator[Baseline]:
    model = LogisticRegression(max_iter=1000, warm_start=True)
    for strength in (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0):
        model.set_params(alpha=1 / strength).fit(*train)
        arrays = {"weight": model.coef_.T.copy(), "bias": model.intercept_.copy()}
        yield Baseline({"C": strength}, arrays, bool(model.n_iter_.max() < model.max_iter))


def _svm(train: Rows, validation: Rows, seed: int) -> Iterator[Baseline]:
    usual = 1 / (float(train.x.var(axis=0, dtype=np.float64).sum()) or 1)
    machines = _exact_machines if len(train.y) <= EXACT_KERNEL_ROWS else _approximate_machines
    for gamma in (0.3 * usual, usual, 3 * usual):
        for strength, centres, weight, bias in machines(train, gamma, (1.0, 10.0)):
            margins = rbf_kernel(validation.x, centres, gamma=gamma) @ weight + bias
            slope, shift = _platt(margins, validation)
            arrays = {"centres": centres, "gamma": np.array(gamma)}
            linear = {"weight": slope * weight, "bias": slope * bias + shift}
            yield Baseline({"C": strength, "gamma": gamma}, arrays | linear)


def _exact_machines(train: Rows, gamma: float, strengths: tuple[float, ...]) -> Iterator[tuple]:
    """Each class against the rest."""
    kernel, classes = rbf_kernel(train.x.astype(np.float64), gamma=gamma), train.y.max() + 1
    targets = range(classes) if classes > 2 else [1]
    for strength in strengths:
        weight, bias = np.zeros((len(train.y), len(targets))), np.zeros(len(targets))
        for column, target in enumerate(targets):
            model = SVC(C=strength, kernel="precomputed").fit(kernel, train.y == target, train.weights)
            weight[model.support_, column], bias[column] = model.dual_coef_[0], model.intercept_[0]
        supports = weight.any(axis=1)
        yield strength, train.x[supports], weight[supports], bias


def _approximate_machines(train: Rows, gamma: float, strengths: tuple[float, ...]) -> Iterator[tuple]:
    """Least-squares machines on Nystroem's features, whose cost grows only with the rows."""
    basis = Nystroem(gamma=gamma, n_components=landmarks(len(train.y)), random_state=0).fit(train.x)
    mapped = basis.transform(train.x)
    for strength in strengths:
        model = RidgeClassifier(alpha=1 / strength).fit(mapped, train.y, train.weights)
        weight = basis.normalization_.T.astype(np.float64) @ np.atleast_2d(model.coef_).T
        yield strength, basis.components_, weight, model.intercept_


def _platt(margins: np.ndarray, validation: Rows) -> tuple[float, np.ndarray]:
    """One slope and a shift for each class that make margins into logits. As in Platt's method the targets
    stop short of 1, so that validation rows with no error do not ask for certainty."""
    classes = max(margins.shape[1], 2)
    doubt = 1 / (np.bincount(validation.y)[validation.y, None] + 2)
    targets = np.where(np.arange(classes) == validation.y[:, None], 1 - doubt, doubt / (classes - 1))
    shares = np.ones(len(margins)) if validation.weights is None else validation.weights
    shares = shares[:, None] / shares.sum()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(_every_class(values[0] * margins + values[1:]), axis=1)
        errors = (shares * (np.exp(logs) - targets))[:, -margins.shape[1] :]
        return -(shares * targets * logs).sum(), np.append((errors * margins).sum(), errors.sum(axis=0))

    bounds = [(1e-3, None)] + [(None, None)] * margins.shape[1]
    values = minimize(loss, np.append(1, np.zeros(margins.shape[1])), jac=True, bounds=bounds).x
    return values[0], values[1:]


def _trees(train: Rows, validation: Rows, seed: int) -> Iterator[Baseline]:
    wide = {"max_bins": 32, "max_features": 0.25} if train.x.shape[1] > _WIDE else {}
    for leaves in (4, 16):
        model = HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=MOST_ROUNDS,
            max_leaf_nodes=leaves,
            min_samples_leaf=min(len(train.y) // 20 + 1, 20),
            l2_regularization=1.0,
            early_stopping=True,
            n_iter_no_change=_FAIR.patience,
            tol=MIN_GAIN,
            random_state=0,
            **wide,
        ).fit(*train, X_val=validation.x, y_val=validation.y, sample_weight_val=validation.weights)
        rounds = int(model.validation_score_[1:].argmax()) + 1
        choice: dict[str, float] = {"max_leaf_nodes": leaves, "rounds": rounds}
        yield Baseline(choice, forest_arrays(model, rounds), model.n_iter_ < MOST_ROUNDS)


def forest_arrays(model: Any, rounds: int) -> Arrays:
    """scikit-learn has no public view of these trees. A test holds this one to its predictions."""
    trees = [tree.nodes for of_round in model._predictors[:rounds] for tree in of_round]
    sizes = [len(tree) for tree in trees]
    nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
    children = np.stack([nodes["left"], nodes["right"]], axis=1) + np.repeat(roots, sizes)[:, None]
    return {
        "roots": roots,
        "branches": np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children),
        "feature": nodes["feature_idx"].astype(np.int64),
        "threshold": nodes["num_threshold"].copy(),
        "value": nodes["value"].copy(),
        "weight": np.tile(np.eye(model.n_trees_per_iteration_), (rounds, 1)),
        "bias": model._baseline_prediction.ravel(),
    }


def _mlp(train: Rows, validation: Rows, seed: int) -> Iterator[Baseline]:
    batch, classes = min(len(train.y), 128), np.unique(train.y)
    batches = -(-len(train.y) // batch)
    for alpha in (0.01, 1.0):
        generator = np.random.RandomState(seed)  # given a number, partial_fit repeats one order every epoch
        model = MLPClassifier(
            128, alpha=alpha, batch_size=batch, learning_rate_init=3e-3, random_state=generator
        )
        record, arrays = Record("loss", _FAIR.patience_for(batches), batches), {}
        while len(record.epochs) < MOST_ROUNDS and not record.stopped:
            model.partial_fit(train.x, train.y, sample_weight=train.weights, classes=classes)
            (hidden, weight), (hidden_bias, bias) = model.coefs_, model.intercepts_
            logits = np.maximum(validation.x @ hidden + hidden_bias, 0) @ weight + bias
            if record.add([0, 0, *_loss_and_accuracy(logits, validation.y, validation.weights)]):
                now = {"hidden": hidden, "hidden_bias": hidden_bias, "weight": weight, "bias": bias}
                arrays = {name: value.copy() for name, value in now.items()}
        yield Baseline({"alpha": alpha, "epochs": record.kept_epoch}, arrays, bool(record.converged))


_FITS: dict[str, Callable[[Rows, Rows, int], Iterator[Baseline]]] = {
    "logistic": _logistic,
    "svm": _svm,
    "trees": _trees,
    "mlp": _mlp,
}
