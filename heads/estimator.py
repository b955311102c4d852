"""A head as a scikit-learn classifier."""

import operator
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE, HeadSpec, InputLayer
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.models import checked_spec, restore_head
from qtlbench.heads.training.dataset import Dataset, Fold, stratified_subset
from qtlbench.heads.training.fitting import fit_fold
from qtlbench.heads.training.protocol import TrainingSettings, TuneSettings
from qtlbench.validation import table, validated

_PRECISIONS = [np.float64, np.float32]


class HeadClassifier(ClassifierMixin, BaseEstimator):
    """A head as a scikit-learn classifier, scaled, tuned and stopped as in a study.

    >>> HeadClassifier("ry", qubits=4, random_state=0).fit(X, y).predict_proba(X)

    Parameters
    ----------
    head : A built-in head, control or baseline, such as "ry", "ry-twin" or "svm"; or a `QuantumLayer`, or a
        function from the number of qubits to one. A layer is dressed as any circuit is, and is not changed.
    qubits : The circuit's width, or the hidden units of a classical head. A single layer has its own.
    depth : The layers of a built-in circuit.
    init_scale : The spread of the initial angles, unless a `QuantumLayer` has an `init_method`.
    input_layer : What stands before the circuit: "trained", "pca" or "none".
    noise : The probability of a Pauli error on each wire of each gate.
    simulator : "auto", "statevector", "mps", "density", or a PennyLane device.
    epochs, batch_size, learning_rate : As in a study's [training]. None leaves them to the protocol, which
        by default tunes the rate and stops when the validation loss no longer falls.
    training : Any other keys of [training], such as {"protocol": "thesis"} or {"scale": "none"}.
    tune : The keys of [tune], such as {"learning_rate": [0.01, 0.1]}.
    validation_fraction : The share of the rows that is held out to choose the epoch and the candidate.
    random_state : Seeds that split, the initial weights and the order of the examples.

    Attributes
    ----------
    head_ : The trained `nn.Module`, from raw features to logits.
    classes_ : The labels, in the order of the columns of `predict_proba`.
    chosen_ : What validation chose, such as the learning rate.
    curves_ : The loss and accuracy on the training and validation rows, by epoch.
    converged_ : False if training met the cap on epochs; None if their number was fixed.
    """

    def __init__(
        self,
        head: str | nn.Module | Callable[[int], nn.Module] = "ry",
        qubits: int = 4,
        depth: int = DEFAULT_DEPTH,
        *,
        init_scale: float = DEFAULT_INIT_SCALE,
        input_layer: InputLayer = "trained",
        noise: float = 0.0,
        simulator: str = "auto",
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        training: Mapping[str, Any] | None = None,
        tune: Mapping[str, Any] | None = None,
        validation_fraction: float = 0.2,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.head = head
        self.qubits = qubits
        self.depth = depth
        self.init_scale = init_scale
        self.input_layer = input_layer
        self.noise = noise
        self.simulator = simulator
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.training = training
        self.tune = tune
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the features X (rows, features) and the labels y (rows,)."""
        spec, settings = self._spec(), self._settings()
        vectors, given = validate_data(self, X, y, dtype=_PRECISIONS)
        check_classification_targets(given)
        self.classes_, labels = np.unique(given, return_inverse=True)
        if len(self.classes_) < 2:
            raise HeadError("y holds only one class, so there is nothing to learn.")
        if reason := spec.why_impossible(vectors.shape[1]):
            raise HeadError(f"{reason}.")
        seed = check_random_state(self.random_state).randint(2**31)
        seed = operator.index(self.random_state) if isinstance(self.random_state, Integral) else seed
        fold = self._fold(labels, seed)
        [fit] = fit_fold(spec, settings, Dataset(vectors, labels, len(self.classes_), [fold]), fold, [seed])
        if fit.failure:
            raise HeadError(f"Training failed: {fit.failure}.")
        weights = {name: value.numpy() for name, value in fit.weights.items()}
        self.head_ = restore_head(spec, vectors.shape[1], len(self.classes_), weights)
        self.chosen_, self.curves_, self.converged_ = fit.chosen, fit.curves, fit.converged
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, as (rows, classes)."""
        check_is_fitted(self, "head_")
        return self.head_.probabilities(validate_data(self, X, reset=False, dtype=_PRECISIONS))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _spec(self) -> HeadSpec:
        name, qubits, source = self.head, self.qubits, None
        if not isinstance(name, str):
            if not callable(name):
                raise HeadError(f'head is a name such as "ry", or a QuantumLayer, not {name!r}.')
            name, source = "layer", CircuitSource.from_layer("layer", name)
            qubits = source.width or qubits
        rest = self.depth, self.init_scale, self.simulator, source, self.input_layer, self.noise
        return checked_spec(name, qubits, *rest).canonical()

    def _settings(self) -> TrainingSettings:
        named = {name: getattr(self, name) for name in ("epochs", "batch_size", "learning_rate")}
        values = table(self.training or {}, "training", set(TrainingSettings.model_fields) - {"train_size"})
        values |= {name: value for name, value in named.items() if value is not None}
        values["tune"] = validated(TuneSettings, self.tune or {}, "tune")
        return validated(TrainingSettings, values, "HeadClassifier")

    def _fold(self, labels: np.ndarray, seed: int) -> Fold:
        """Every class keeps a training row. Where that leaves none over, training rows also validate."""
        if not 0 < self.validation_fraction < 1:
            raise HeadError(f"validation_fraction lies between 0 and 1, not {self.validation_fraction}.")
        rows = np.arange(len(labels))
        size = max(int(len(rows) * (1 - self.validation_fraction)), len(self.classes_))
        train = stratified_subset(rows, labels, size, seed)
        return Fold(train, np.setdiff1d(rows, train) if size < len(rows) else train, test=rows[:1])
