import io
import json

import numpy as np
import pytest
import torch
from blobs import CLASSES, DATA, FEATURES, TEST, TRAIN, VALIDATION, dataset_of, fair, spec_of
from sklearn.datasets import make_circles
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qtlbench.heads.catalogue import BASELINES
from qtlbench.heads.models import restore_head
from qtlbench.heads.predictors import Predictor
from qtlbench.heads.training.baselines import forest_arrays
from qtlbench.heads.training.dataset import Dataset, Fold
from qtlbench.heads.training.protocol import Split
from qtlbench.heads.training.train import train


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_is_stored_without_pickle_and_predicts_the_same(name):
    run, other = train(spec_of(name), fair(), DATA, [0, 1])
    assert np.array_equal(run.test_probabilities, other.test_probabilities) == (name != "mlp")
    assert run.converged and run.scores["test_accuracy"] > 0.6
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **run.weights)
    head = restore_head(spec_of(name), FEATURES, CLASSES, dict(np.load(io.BytesIO(file.getvalue()))))
    np.testing.assert_allclose(head.probabilities(TEST.vectors), run.test_probabilities, atol=1e-6)
    found = log_loss(VALIDATION.labels, head.probabilities(VALIDATION.vectors))
    assert run.kept_loss == pytest.approx(found, abs=1e-5)


def test_logistic_is_scikit_learns():
    [run] = train(spec_of("logistic"), fair(), DATA, [0])
    theirs = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / json.loads(run.tuned)["C"])).fit(
        *TRAIN
    )
    np.testing.assert_allclose(run.test_probabilities, theirs.predict_proba(TEST.vectors), atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_trees_are_scikit_learns(classes):
    model = HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=2)
    model.fit(TRAIN.vectors, TRAIN.labels % classes)
    arrays = forest_arrays(model, 4) | {"present": np.array(True)}
    logits = Predictor({name: torch.tensor(value) for name, value in arrays.items()})(
        torch.tensor(TEST.vectors)
    )
    np.testing.assert_allclose(logits.squeeze(), list(model.staged_decision_function(TEST.vectors))[3])


@pytest.mark.parametrize("exact_rows", [4000, 100])
def test_the_svm_has_honest_probabilities_with_either_kernel(exact_rows, monkeypatch):
    monkeypatch.setattr("qtlbench.heads.training.baselines.EXACT_KERNEL_ROWS", exact_rows)
    vectors, labels = make_circles(3000, noise=0.25, factor=0.5, random_state=0)
    data = Dataset(vectors, labels, 2, [Fold(*np.split(np.arange(3000), [400, 1000]))])
    [run] = train(spec_of("svm"), fair(), data, [0])
    assert run.scores["test_accuracy"] > 0.8
    assert run.test_probabilities.max(axis=1).mean() == pytest.approx(run.scores["test_accuracy"], abs=0.04)


@pytest.mark.parametrize("name", BASELINES)
def test_a_class_with_no_training_row_is_never_predicted(name):
    rows = TRAIN.labels != 1
    data = dataset_of(Split(TRAIN.vectors[rows], TRAIN.labels[rows]), VALIDATION, TEST, CLASSES)
    [run] = train(spec_of(name), fair(), data, [0])
    assert set(run.test_probabilities.argmax(axis=1)) == {0, 2}
