import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from blobs import CLASSES, TEST, TRAIN, dataset_of, fair
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from qtlbench.errors import InputError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.estimator import HeadClassifier
from qtlbench.heads.training.dataset import stratified_subset
from qtlbench.heads.training.protocol import Split
from qtlbench.heads.training.train import train


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    check_estimator(HeadClassifier("ry", qubits=2, depth=1, epochs=6))


def test_it_ends_a_pipeline_under_a_search():
    names = np.array(["ant", "bee", "cow"])[TRAIN.labels]
    pipeline = make_pipeline(PCA(5), HeadClassifier(qubits=3, epochs=15, random_state=0))
    search = GridSearchCV(pipeline, {"headclassifier__head": ["ry", "ry-twin", "logistic"]}, cv=2)
    assert set(search.fit(TRAIN.vectors, names).predict(TEST.vectors)) == set(names)
    assert cross_val_score(pipeline, TRAIN.vectors, names, cv=2, scoring="roc_auc_ovr").mean() > 0.7


def test_it_trains_as_a_study_does():
    rows = stratified_subset(np.arange(43), TRAIN.labels, 34, seed=3)
    parts = (Split(TRAIN.vectors[r], TRAIN.labels[r]) for r in (rows, np.setdiff1d(np.arange(43), rows)))
    [run] = train(HeadSpec("ry", 4), fair(epochs=4), dataset_of(*parts, TEST, CLASSES), [3])
    fitted = HeadClassifier(epochs=4, random_state=3).fit(*TRAIN)
    np.testing.assert_allclose(fitted.predict_proba(TEST.vectors), run.test_probabilities, atol=1e-6)
    assert fitted.chosen_["learning_rate"] == run.chosen_learning_rate


def test_it_takes_a_layer_of_any_inputs_and_outputs_and_leaves_it_alone():
    from qtlbench.heads.layer import QuantumLayer

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, turns):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        qml.BasicEntanglerLayers(turns, [0, 1])
        return qml.probs([0, 1])

    layer = QuantumLayer(circuit, {"turns": (2, 2)})
    before = layer.turns.detach().clone()
    fitted = HeadClassifier(layer, batch_size=8, random_state=0).fit(*TRAIN)
    assert fitted.score(*TRAIN) > 0.7 and fitted.head_.layers[-1].in_features == 4
    assert torch.equal(layer.turns, before)
    copy = pickle.loads(pickle.dumps(fitted.head_))
    assert np.array_equal(copy.probabilities(TEST.vectors), fitted.predict_proba(TEST.vectors))


def test_a_weight_may_be_named_like_a_method_of_a_dictionary():
    from qtlbench.heads.layer import QuantumLayer

    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(inputs, values, items):
        qml.RY(inputs[0] * values[0] + items[0], 0)
        return qml.expval(qml.Z(0))

    head = HeadClassifier(QuantumLayer(circuit, {"values": (1,), "items": (1,)}), epochs=2).fit(*TRAIN).head_
    assert {"angles.values", "angles.items"} <= head.state_dict().keys()
    assert head.angles["values"].shape == (1,) and "values" in repr(head)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": "amplitud"}, "Did you mean 'amplitude'"),
        ({"head": 3}, "head is a name"),
        ({"qubits": 2.5}, "qubits is 2.5"),
        ({"noise": 2}, "noise is a number from 0 to 1"),
        ({"epochs": 0}, "epochs = 0"),
        ({"training": {"patiense": 3}}, "Did you mean 'patience'"),
        ({"input_layer": "none"}, "must have 7 inputs"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        HeadClassifier(**arguments).fit(*TRAIN)
