from dataclasses import replace

import numpy as np
import pytest
import torch
from blobs import CLASSES, DATA, FEATURES, TEST, TRAIN, VALIDATION, blobs, dataset_of, fair, spec_of, thesis
from pydantic import ValidationError
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_sample_weight

from qtlbench.heads import HeadError, build_head
from qtlbench.heads.models import restore_head, seeded_head
from qtlbench.heads.training.dataset import Dataset, Fold, stratified_subset
from qtlbench.heads.training.loop import example_order
from qtlbench.heads.training.protocol import Split, TrainingSettings, TuneSettings
from qtlbench.heads.training.stopping import MIN_GAIN, STALL_EPOCHS
from qtlbench.heads.training.train import train

QUICK = fair(epochs=5)


def test_a_protocol_is_only_defaults():
    assert thesis().recipe == {} and thesis(epochs=5).recipe == {"epochs": 5}
    assert TrainingSettings(protocol="thesis", **fair().recipe).recipe == fair().recipe
    assert {rate for rate, _ in fair(learning_rate=0.3).candidates} == {0.3}
    assert {decay for _, decay in fair(optimizer="adam").candidates} == {0}
    assert thesis(tune=TuneSettings(learning_rate=[0.2, 0.1])).candidates == [(0.1, 0.01), (0.2, 0.01)]
    assert fair(epochs=7).canonical(spec_of("svm")) == fair(batch_size=3).canonical(spec_of("svm"))
    assert [fair().patience_for(batches) for batches in (1, 10, 500)] == [30, 20, 10]
    assert fair(patience=4).patience_for(1) == 4
    with pytest.raises(ValidationError, match="adam has no weight decay"):
        fair(optimizer="adam", weight_decay=0.1)


@pytest.mark.parametrize("name", ["linear", "ry", "amplitude-undressed", "logistic", "svm"])
def test_units_and_offsets_change_nothing(name):
    powers = 10.0 ** np.random.default_rng(0).integers(-20, 20, FEATURES)
    moved = replace(DATA, vectors=(DATA.vectors.astype(np.float64) + 1e6) * powers)
    [plain], [other] = (train(spec_of(name), QUICK, data, [0]) for data in (DATA, moved))
    np.testing.assert_allclose(other.test_probabilities, plain.test_probabilities, atol=2e-3)
    head = restore_head(spec_of(name), FEATURES, CLASSES, other.weights)
    np.testing.assert_allclose(head.probabilities(moved.vectors[63:]), other.test_probabilities, atol=1e-5)


def test_a_column_that_is_constant_in_training_is_ignored():
    vectors = DATA.vectors.copy()
    vectors[:, 6] = 0.1
    surprising = vectors.copy()
    surprising[43:, 6] = 1e9
    [run], [other] = (
        train(spec_of("linear"), QUICK, replace(DATA, vectors=v), [0]) for v in (vectors, surprising)
    )
    assert np.array_equal(run.test_probabilities, other.test_probabilities)


def test_a_fresh_head_loads_a_trained_ones_scaler():
    [run] = train(spec_of("classical"), QUICK, DATA, [0])
    fresh = build_head("classical", FEATURES, CLASSES, qubits=3)
    fresh.load_state_dict(restore_head(spec_of("classical"), FEATURES, CLASSES, run.weights).state_dict())
    np.testing.assert_allclose(fresh.probabilities(TEST.vectors), run.test_probabilities, atol=1e-6)


@pytest.mark.parametrize(("name", "optimizer"), [("ry", "adamw"), ("ry-twin", "adamw"), ("linear", "fadam")])
def test_tuning_keeps_the_best_of_the_candidates_each_trained_alone(name, optimizer):
    shared = {"patience": 2, "epochs": 12, "batch_size": 16, "optimizer": optimizer}
    settings = fair(tune={"learning_rate": (0.003, 0.05, 0.4), "weight_decay": (0, 2)}, **shared)
    alone = {
        c: train(spec_of(name), fair(**c._asdict(), **shared), DATA, [3])[0] for c in settings.candidates
    }
    assert len({len(run.curves["train_loss"]) for run in alone.values()}) > 1
    best = min(alone, key=lambda candidate: alone[candidate].kept_loss)
    _, run = train(spec_of(name), settings, DATA, [0, 3])
    assert (run.chosen_learning_rate, run.chosen_weight_decay) == best
    np.testing.assert_allclose(run.test_probabilities, alone[best].test_probabilities, atol=1e-3)


def test_training_stops_when_validation_does_and_the_cap_is_marked():
    [run] = train(spec_of("linear"), fair(learning_rate=0.1, weight_decay=0, patience=4), DATA, [0])
    losses = run.curves["validation_loss"]
    assert run.converged and min(losses[-4:]) > min(losses[:-4]) - MIN_GAIN
    assert run.kept_loss == min(losses) == losses[run.best_epoch - 1]
    [capped] = train(spec_of("linear"), fair(epochs=3, tune={"learning_rate": (1e-5, 1e-4, 1e-3)}), DATA, [0])
    assert (capped.converged, capped.on_edge) == (False, "highest learning_rate")
    assert train(spec_of("linear"), thesis(epochs=1), DATA, [0])[0].converged is None


@pytest.mark.parametrize("batch_size", [4, 6])
def test_fair_training_equals_a_plain_torch_loop(batch_size, monkeypatch):
    monkeypatch.setattr("qtlbench.heads.training.stopping.STALL_STEPS", 0)
    given = {"learning_rate": 0.2, "weight_decay": 0.5, "batch_size": batch_size, "class_weight": "balanced"}
    [run] = train(spec_of("ry"), fair(epochs=9, scale="none", keep="last", **given), DATA, [0])
    head = seeded_head(spec_of("ry"), FEATURES, CLASSES, 0)
    weights = [layer.weight for layer in head.layers]
    others = [*(layer.bias for layer in head.layers), *head.angles.values()]
    optimizer = torch.optim.AdamW(
        [{"params": weights, "weight_decay": 0.5}, {"params": others, "weight_decay": 0}], 0.2
    )
    stalls = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=STALL_EPOCHS - 1, threshold=MIN_GAIN, threshold_mode="abs"
    )

    def losses(split, rows):
        each = torch.nn.functional.cross_entropy(
            head(torch.tensor(split.vectors[rows])), torch.tensor(split.labels[rows]), reduction="none"
        )
        return each * torch.tensor(compute_sample_weight("balanced", split.labels)[rows])

    for epoch in range(9):
        for rows in np.split(example_order(0, epoch, 43), range(batch_size, 43, batch_size)):
            optimizer.zero_grad()
            losses(TRAIN, rows).mean().backward()
            optimizer.step()
        stalls.step(losses(VALIDATION, np.arange(20)).mean().item())
    assert optimizer.param_groups[0]["lr"] < 0.2
    np.testing.assert_allclose(run.test_probabilities, head.probabilities(TEST.vectors), atol=2e-3)


def test_a_candidate_that_diverges_only_loses():
    [run] = train(spec_of("classical"), fair(epochs=5, tune={"learning_rate": (0.01, 1e30)}), DATA, [0])
    assert run.chosen_learning_rate == 0.01


@pytest.mark.parametrize("name", ["classical", "logistic", "svm", "trees", "mlp"])
def test_nothing_is_learnt_from_the_test_rows(name):
    wild = dataset_of(TRAIN, VALIDATION, Split(100 * blobs(9, 7).vectors, np.zeros(9, int)), CLASSES)
    [run], [other] = (train(spec_of(name, input_layer="pca"), QUICK, data, [0]) for data in (DATA, wild))
    np.testing.assert_equal(run.weights, other.weights)


def test_what_a_circuit_and_its_controls_are_given():
    def given(name, input_layer, qubits, settings):
        spec = spec_of(name, qubits, input_layer=input_layer)
        head = restore_head(spec, FEATURES, CLASSES, train(spec, settings, DATA, [0])[0].weights)
        return head.encode(torch.from_numpy(TEST.vectors)).detach().numpy()

    assert np.array_equal(given("ry", "none", FEATURES, fair(epochs=1, scale="none")), TEST.vectors)
    mean, spread = TRAIN.vectors.mean(0), TRAIN.vectors.std(0)
    pca = PCA(6).fit((TRAIN.vectors - mean) / spread)
    expected = pca.transform((TEST.vectors - mean) / spread) / np.sqrt(pca.explained_variance_[0])
    for name in ("ry-rz", "ry-rz-twin", "ry-rz-separable"):
        np.testing.assert_allclose(given(name, "pca", 3, fair(epochs=1)), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["classical", "logistic"])
def test_with_folds_each_row_is_scored_by_the_model_that_never_saw_it(name):
    splits = StratifiedKFold(3, shuffle=True, random_state=0).split(DATA.vectors, DATA.labels)
    data = replace(DATA, folds=[Fold(rest[12:], rest[:12], test) for rest, test in splits])
    for run in train(spec_of(name), QUICK, data, [0, 1]):
        for index, fold in enumerate(data.folds):
            head = restore_head(spec_of(name), FEATURES, CLASSES, run.weights, index)
            np.testing.assert_allclose(head.preparation.mean, data.vectors[fold.train].mean(0), atol=1e-5)
            found = head.probabilities(data.vectors[fold.test])
            np.testing.assert_allclose(run.test_probabilities[fold.test], found, atol=1e-5)
        assert run.scores["test_loss"] == pytest.approx(
            log_loss(data.labels, run.test_probabilities), abs=1e-5
        )


@pytest.mark.parametrize("seed", range(5))
def test_subsets_are_nested_stratified_and_differ_by_seed(seed):
    labels = np.random.default_rng(seed).choice(3, 600, p=[0.8, 0.18, 0.02])
    rows, smaller = np.arange(100, 600), set()
    for size in (3, 20, 77, 499):
        subset = stratified_subset(rows, labels, size, seed)
        counts = np.bincount(labels[subset], minlength=3)
        assert len(set(subset)) == size and smaller < set(subset) <= set(rows) and counts.all()
        assert np.abs(counts - size * np.bincount(labels[rows]) / 500).max() < 2
        smaller = set(subset)
    assert set(stratified_subset(rows, labels, 20, seed)) != set(
        stratified_subset(rows, labels, 20, seed + 1)
    )
    with pytest.raises(HeadError, match="cannot hold all 3 classes"):
        stratified_subset(rows, labels, 2, seed)


def test_a_train_size_is_all_that_a_run_sees():
    for run in train(spec_of("linear"), fair(epochs=2, train_size=9), DATA, [4, 5]):
        rows = stratified_subset(np.arange(43), DATA.labels, 9, run.seed)
        np.testing.assert_allclose(run.weights["preparation.mean"], DATA.vectors[rows].mean(0), atol=1e-6)
        assert len(run.test_probabilities) == len(TEST.labels)


@pytest.mark.parametrize("name", ["linear", "ry", "logistic", "svm", "trees", "mlp"])
def test_rare_positives_give_no_collapse(name):
    labels = (np.arange(2000) % 50 == 0).astype(int)
    vectors = np.random.default_rng(0).normal(size=(2000, 2)) + labels[:, None]
    data = Dataset(vectors, labels, 2, [Fold(*np.split(np.arange(2000), [600, 1000]))])
    [run] = train(spec_of(name, 2), fair(epochs=20), data, [0])
    assert not run.collapsed
    assert balanced_accuracy_score(labels[1000:], run.test_probabilities.argmax(1)) > 0.55
