import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from qtlbench.heads.training.metrics import AUROC, BALANCED_ACCURACY, METRICS, scores


def sample(rows, classes, seed=0):
    """Uneven classes, and rounded logits, so that scores tie."""
    rng = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), rng.binomial(classes - 1, 0.3, rows)])
    logits = (rng.normal(size=(len(labels), classes)) + np.eye(classes)[labels]).round()
    return softmax(logits, axis=1), labels


@settings(derandomize=True, max_examples=15, deadline=None)
@given(rows=st.integers(5, 80), classes=st.integers(2, 5))
def test_scores_equal_scikit_learns(rows, classes):
    probabilities, labels = sample(rows, classes, rows)
    predicted, two = probabilities.argmax(axis=1), classes == 2
    ranking = probabilities[:, 1] if two else probabilities
    assert scores(probabilities, labels) == pytest.approx(
        {
            "test_loss": metrics.log_loss(labels, probabilities),
            "test_accuracy": metrics.accuracy_score(labels, predicted),
            "test_balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "test_auroc": metrics.roc_auc_score(labels, ranking, multi_class="ovr"),
            "test_f1": metrics.f1_score(labels, predicted, average="binary" if two else "macro"),
            "test_mcc": metrics.matthews_corrcoef(labels, predicted),
        }
    )


def test_auroc_is_taken_within_folds_whatever_their_scales():
    probabilities, labels = sample(200, 2)
    folds = np.arange(len(labels)) % 4
    each = [metrics.roc_auc_score(labels[folds == f], probabilities[folds == f, 1]) for f in range(4)]
    warped = probabilities ** (1 + folds[:, None])
    assert AUROC.score(warped, labels, folds) == pytest.approx(np.mean(each))
    assert AUROC.score(probabilities, np.zeros_like(labels)) is None


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("metric", [m for m in METRICS.values() if m.margin], ids=lambda m: m.name)
def test_an_influence_is_what_a_row_does_to_the_score(metric, classes):
    probabilities, labels = sample(3000, classes)
    folds = np.arange(len(labels)) % 2
    score, influence = metric.measure(probabilities, labels, folds)
    assert influence.mean() == pytest.approx(0, abs=1e-12)
    for row in range(10):
        without = metric.score(*(np.delete(array, row, axis=0) for array in (probabilities, labels, folds)))
        assert len(labels) * (score - without) == pytest.approx(influence[row], rel=0.05, abs=0.01)


def test_predicting_the_commonest_class_is_chance_when_classes_weigh_the_same():
    labels = (np.arange(100) < 2).astype(int)
    always = np.tile([0.98, 0.02], (100, 1))
    assert BALANCED_ACCURACY.score(always, labels) == AUROC.score(always, labels) == 0.5
