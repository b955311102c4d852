from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_optimizer import FAdam
from sklearn.metrics import f1_score, log_loss

from qtlbench.heads import HeadError
from qtlbench.heads.catalogue import HEADS, CustomCircuit, HeadSpec
from qtlbench.heads.costs import estimate, seeds_per_trial
from qtlbench.heads.kernels import statevector
from qtlbench.heads.models import restore_head, seeded_head
from qtlbench.heads.training.loop import example_order
from qtlbench.heads.training.protocol import FailedRun, Problem, Split, Splits, TrainingSettings
from qtlbench.heads.training.train import rehearse, train

FEATURES, CLASSES = 7, 3
SETTINGS = TrainingSettings(epochs=3, learning_rate=0.02, decay_every=2)
MRPC = Problem(128, 2, 2388, 258, 1156)


def blobs(rows, seed):
    labels = np.arange(rows) % CLASSES
    vectors = np.random.default_rng(seed).normal(size=(rows, FEATURES)) + 2 * np.eye(FEATURES)[labels]
    return Split(vectors.astype(np.float32), labels)


SPLITS = Splits(blobs(43, 0), blobs(20, 1), blobs(30, 2), CLASSES)


def spec_of(name, qubits=3, **more):
    return HeadSpec(name, qubits, **{"depth": 2, "init_scale": 0.3, **more}).canonical()


def plain_torch(spec, settings, seed):
    head = seeded_head(spec, FEATURES, CLASSES, seed)
    kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "fadam": FAdam}[settings.optimizer]
    optimizer = kind([p for p in head.parameters() if p.requires_grad], lr=settings.learning_rate)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, settings.decay_every, settings.decay)
    vectors, labels = map(torch.from_numpy, SPLITS.train)
    losses = []
    for epoch in range(settings.epochs):
        total = 0
        for rows in torch.from_numpy(example_order(seed, epoch, len(labels))).split(settings.batch_size):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(head(vectors[rows]), labels[rows])
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        schedule.step()
        losses.append(total / len(labels))
    return head, losses


@pytest.mark.parametrize(
    ("name", "optimizer", "batch_size"),
    [
        *((name, "adamw", 4) for name in HEADS),
        ("ry", "adam", 1),
        ("amplitude", "adamw", 16),
        ("dense", "adam", 512),
        ("ry", "fadam", 4),
        ("classical", "fadam", 10),
    ],
)
def test_stacked_seeds_each_equal_a_plain_torch_loop(name, optimizer, batch_size):
    settings = SETTINGS.model_copy(update={"optimizer": optimizer, "batch_size": batch_size, "keep": "last"})
    spec = spec_of(name)
    for run in train(spec, settings, SPLITS, [5, 0]):
        head, losses = plain_torch(spec, settings, run.seed)
        np.testing.assert_allclose(run.curves["train_loss"], losses, atol=1e-4)
        np.testing.assert_allclose(run.test_probabilities, head.probabilities(SPLITS.test.vectors), atol=1e-3)
        assert (run.lightning_error is not None) == spec.is_quantum


def test_the_epoch_is_chosen_on_validation_alone():
    spec, settings = spec_of("ry"), TrainingSettings(epochs=8, learning_rate=0.3)
    runs = train(spec, settings, SPLITS, range(4))
    with_other_test = train(spec, settings, SPLITS._replace(test=blobs(9, 7)), range(4))
    assert any(run.best_epoch < 8 for run in runs)
    for run, other in zip(runs, with_other_test, strict=True):
        merits = list(
            zip(run.curves["validation_accuracy"], -np.array(run.curves["validation_loss"]), strict=True)
        )
        assert run.best_epoch == other.best_epoch == merits.index(max(merits)) + 1
        head = restore_head(spec, FEATURES, CLASSES, run.weights)
        validation = log_loss(SPLITS.validation.labels, head.probabilities(SPLITS.validation.vectors))
        assert validation == pytest.approx(run.curves["validation_loss"][run.best_epoch - 1], abs=1e-5)
        probabilities = head.probabilities(SPLITS.test.vectors)
        assert run.test_loss == pytest.approx(log_loss(SPLITS.test.labels, probabilities), abs=1e-5)
        assert run.test_f1 == f1_score(SPLITS.test.labels, probabilities.argmax(axis=1), average="macro")


def test_angle_shift_and_reset_score():
    spec = spec_of("ry")
    [run], [frozen] = (train(spec_of(name), SETTINGS, SPLITS, [1]) for name in ("ry", "ry-frozen"))
    initial = seeded_head(spec, FEATURES, CLASSES, 1).angles["weights"].detach().numpy()
    assert run.angle_shift == pytest.approx(np.sqrt(np.mean((run.weights["angles.weights"] - initial) ** 2)))
    reset = restore_head(spec, FEATURES, CLASSES, run.weights | {"angles.weights": initial})
    assert run.reset_test_loss == pytest.approx(
        log_loss(SPLITS.test.labels, reset.probabilities(SPLITS.test.vectors)), abs=1e-5
    )
    assert (frozen.angle_shift, frozen.reset_test_loss) == (0, frozen.test_loss)


@pytest.mark.parametrize("optimizer", ["adamw", "fadam"])
def test_a_stopped_run_resumes_to_identical_numbers(optimizer, tmp_path):
    settings = SETTINGS.model_copy(update={"optimizer": optimizer})
    checkpoint, epochs = tmp_path / "state", []

    def stop(training):
        if len(training.history) == 2:
            with checkpoint.open("wb") as file:
                training.save(file)
            raise KeyboardInterrupt

    def note(training):
        epochs.append(len(training.history))

    checkpoint.write_bytes(b"cut short")
    with pytest.raises(KeyboardInterrupt):
        train(spec_of("ry"), settings, SPLITS, [0, 1], checkpoint, stop)
    resumed = train(spec_of("ry"), settings, SPLITS, [0, 1], checkpoint, note)
    assert epochs == [3]
    for run, undisturbed in zip(resumed, train(spec_of("ry"), settings, SPLITS, [0, 1]), strict=True):
        assert run.curves == undisturbed.curves
        assert np.array_equal(run.test_probabilities, undisturbed.test_probabilities)


@pytest.mark.parametrize(
    "name", ["encoding-only", "ry-rz", "amplitude", "amplitude-undressed", "strongly-entangling"]
)
def test_lightning_trains_the_same_model(name):
    settings, splits = TrainingSettings(epochs=1), Splits(blobs(12, 0), blobs(3, 1), blobs(6, 2), CLASSES)
    [fast], [slow] = (
        train(spec_of(name, simulator=s), settings, splits, [0]) for s in ("auto", "lightning.qubit")
    )
    assert slow.simulator == "lightning.qubit" != fast.simulator
    np.testing.assert_allclose(slow.test_probabilities, fast.test_probabilities, atol=1e-4)


def test_a_wrong_simulator_fails_the_run(monkeypatch):
    right = statevector.backward
    monkeypatch.setattr(statevector, "backward", lambda *args: tuple(1.01 * part for part in right(*args)))
    [run] = train(spec_of("ry", simulator="statevector"), SETTINGS, SPLITS, [0])
    assert "differs from lightning.qubit" in run.cause


def test_wide_runs_are_checked_where_a_light_cone_fits(monkeypatch):
    settings, spec = TrainingSettings(epochs=1), spec_of("ry-rz", 40, depth=3)
    monkeypatch.setattr("qtlbench.heads.crosscheck.CHECKED_WIRES", 10)
    assert 0 < train(spec, settings, SPLITS, [0])[0].lightning_error < 1e-5
    monkeypatch.setattr("qtlbench.heads.crosscheck.CHECKED_WIRES", 4)
    assert train(spec, settings, SPLITS, [0])[0].lightning_error is None


def test_a_nan_loss_fails_by_name():
    runs = train(spec_of("classical"), TrainingSettings(learning_rate=1e30), SPLITS, [0, 1])
    assert [type(run) for run in runs] == [FailedRun] * 2
    assert "NaN in epoch 1" in runs[0].cause


def test_heavy_cells_are_split_and_light_ones_stacked():
    cells = [
        HeadSpec("classical", 4),
        HeadSpec("ry", 8),
        HeadSpec("amplitude", 16),
        HeadSpec("ry", 4, simulator="lightning.qubit"),
    ]
    assert [seeds_per_trial(spec, TrainingSettings(), MRPC) for spec in cells] == [6, 6, 1, 1]
    assert estimate(HeadSpec("amplitude", 18), TrainingSettings(), MRPC, 1).memory > 4 * 4 * 128 * 2**18


OWN_RY = """
import pennylane as qml

def circuit(inputs, angles):
    for wire in range(len(inputs)):
        qml.Hadamard(wire)
        qml.RY(inputs[wire], wire)
    for layer in angles:
        qml.CNOT([0, 1])
        for wire, angle in enumerate(layer):
            qml.RY(angle, wire)
"""
OWN = CustomCircuit(OWN_RY, "mine.py", "circuit", (("angles", ("depth", "qubits")),))


@pytest.mark.parametrize("ending", ["", "    return [qml.expval(qml.PauliZ(wire)) for wire in range(2)]"])
def test_a_users_circuit_trains_like_the_built_in_one(ending):
    settings, splits = TrainingSettings(epochs=1), Splits(blobs(12, 0), blobs(3, 1), blobs(6, 2), CLASSES)
    [own] = train(spec_of("mine", 2, custom=replace(OWN, source=OWN_RY + ending)), settings, splits, [0])
    [built_in] = train(spec_of("ry", 2), settings, splits, [0])
    assert own.simulator == "lightning.qubit"
    np.testing.assert_allclose(own.test_probabilities, built_in.test_probabilities, atol=1e-5)
    assert own.angle_shift == pytest.approx(built_in.angle_shift, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("qml.RY(angle,", "qml.RYY(angle,", r"mine.py, line 11.*RYY"),
        ("def circuit", "def circuits", "Did you mean 'circuits'"),
        ("in angles:", "in angles", "SyntaxError.*line 8"),
        ("[0, 1]", "[0, 7]", "wires"),
        ("inputs, angles", "inputs, thetas", "angles"),
        ("RY(angle, wire)", "RY(angle, wire)\n    return qml.probs()", "its own measurements"),
    ],
)
def test_a_mistake_in_a_users_circuit_is_one_message(old, new, message):
    with pytest.raises(HeadError, match=message):
        rehearse(spec_of("mine", 2, custom=replace(OWN, source=OWN_RY.replace(old, new))), MRPC)
