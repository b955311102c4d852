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
    """A quantum or classical head as a scikit-learn classifier, scaled, tuned and stopped as in a study.

    ```python
    from sklearn.datasets import load_iris

    from qtlbench import HeadClassifier

    X, y = load_iris(return_X_y=True)
    model = HeadClassifier("ry", qubits=4, epochs=20, random_state=0).fit(X, y)
    assert model.predict_proba(X).shape == (150, 3)
    ```

    - `head`: the name of a built-in head, control or baseline, such as `"ry"`, `"ry-twin"` or `"svm"`. It may
      also be a `QuantumLayer`, or a function from the number of qubits to one. The layer's circuit is then
      trained from new weights between an input and an output layer, and the layer itself is not changed.
    - `qubits`: the circuit's width, or the hidden units of a classical head. A given layer has its own width.
    - `depth`: the number of layers of a built-in circuit.
    - `init_scale`: the standard deviation of the initial angles, unless a given layer has an `init_method`.
    - `input_layer`: what turns the features into the circuit's inputs. It is `"trained"` for a linear layer
      with tanh, `"pca"` for their principal components, or `"none"`.
    - `noise`: the probability of a Pauli error on each wire of each gate.
    - `simulator`: `"auto"`, `"statevector"`, `"mps"`, `"density"` or the name of a PennyLane device.
    - `epochs`: the most passes over the training rows, by default 500. Training stops sooner when the
      validation loss no longer falls.
    - `batch_size`: the number of rows in a step, by default 32.
    - `learning_rate`: the optimiser's rate. By default validation chooses among several.
    - `training`: other keys of a study's `[training]`, such as `{"scale": "none"}`. With
      `{"protocol": "thesis"}`, the three defaults above are that protocol's.
    - `tune`: the keys of a study's `[tune]`, such as `{"learning_rate": [0.01, 0.1]}`.
    - `validation_fraction`: the share of the rows that is held out to choose the epoch and the tuned values.
    - `random_state`: the seed of that split, of the initial weights and of the order of the rows.

    `fit` checks the parameters, and sets these attributes:

    - `head_`: the trained `torch.nn.Module`, from raw features to logits.
    - `classes_`: the labels, in the order of the columns of `predict_proba`.
    - `n_features_in_`: the number of features. A data frame's columns are also kept, as `feature_names_in_`.
    - `chosen_`: a dictionary of what validation chose, such as `"learning_rate"`.
    - `curves_`: a dictionary of `"train_loss"`, `"train_accuracy"`, `"validation_loss"` and
      `"validation_accuracy"`, each a list by epoch.
    - `converged_`: `False` if training reached `epochs` while still improving, `None` if early stopping was
      off, and otherwise `True`.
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
        """Train the head from new weights.

        - `X`: finite numbers, with the shape `(rows, features)`.
        - `y`: the label of each row, of at least two classes.

        It returns the classifier itself. It raises a `ValueError` if a parameter or the data cannot be used,
        or if the loss becomes NaN.
        """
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
        """Give the probability of each class for each row.

        - `X`: rows with the features that `fit` was given.

        It returns an array `(rows, classes)`, whose columns follow `classes_`. It raises `NotFittedError`
        before `fit`, and a `ValueError` for another number of features or for values that are not finite.
        """
        check_is_fitted(self, "head_")
        return self.head_.probabilities(validate_data(self, X, reset=False, dtype=_PRECISIONS))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the most probable class of each row.

        - `X`: rows with the features that `fit` was given.

        It returns an array of one label a row, and raises what `predict_proba` does.
        """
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
