from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from blobs import CLASSES, DATA, FEATURES, TEST, TRAIN, VALIDATION, blobs, dataset_of, fair, spec_of, thesis
from pytorch_optimizer import FAdam
from sklearn.metrics import f1_score, log_loss

from qtlbench.heads import HeadError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.circuits.sized import CONE_WIRES, SizedCircuit
from qtlbench.heads.circuits.source import CircuitSource, PythonFile
from qtlbench.heads.costs import estimate, seeds_per_trial
from qtlbench.heads.models import restore_head, seeded_head
from qtlbench.heads.training.dataset import Fold
from qtlbench.heads.training.loop import example_order
from qtlbench.heads.training.protocol import FailedRun, Problem
from qtlbench.heads.training.train import rehearse, train

SETTINGS = thesis(epochs=3, learning_rate=0.02, decay_every=2)
MRPC = Problem(128, 2, 2388, 258, 1156)
TINY = dataset_of(blobs(12, 0), blobs(3, 1), blobs(6, 2), CLASSES)
THESIS_HEADS = "linear classical classical-tanh encoding-only ry ry-rz amplitude amplitude-undressed dense"


def plain_torch(spec, settings, seed):
    head = seeded_head(spec, FEATURES, CLASSES, seed)
    kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "fadam": FAdam}[settings.optimizer]
    optimizer = kind([p for p in head.parameters() if p.requires_grad], lr=settings.learning_rate)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, settings.decay_every, settings.decay)
    vectors, labels = map(torch.from_numpy, TRAIN)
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
        *((name, "adamw", 4) for name in THESIS_HEADS.split()),
        *((name, "adamw", 4) for name in ("strongly-entangling", "ry-frozen", "ry-separable", "ry-twin")),
        ("amplitude-undressed-twin", "adamw", 16),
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
    for run in train(spec, settings, DATA, [5, 0]):
        head, losses = plain_torch(spec, settings, run.seed)
        np.testing.assert_allclose(run.curves["train_loss"], losses, atol=1e-4)
        np.testing.assert_allclose(run.test_probabilities, head.probabilities(TEST.vectors), atol=1e-3)
        assert (run.lightning_error is not None) == spec.is_quantum


def test_the_epoch_is_chosen_on_validation_alone():
    spec, settings = spec_of("ry"), thesis(epochs=8, learning_rate=0.3)
    runs = train(spec, settings, DATA, range(4))
    with_other_test = train(spec, settings, dataset_of(TRAIN, VALIDATION, blobs(9, 7), CLASSES), range(4))
    assert any(run.best_epoch < 8 for run in runs)
    for run, other in zip(runs, with_other_test, strict=True):
        merits = list(
            zip(run.curves["validation_accuracy"], -np.array(run.curves["validation_loss"]), strict=True)
        )
        assert run.best_epoch == other.best_epoch == merits.index(max(merits)) + 1
        head = restore_head(spec, FEATURES, CLASSES, run.weights)
        validation = log_loss(VALIDATION.labels, head.probabilities(VALIDATION.vectors))
        assert validation == pytest.approx(run.curves["validation_loss"][run.best_epoch - 1], abs=1e-5)
        probabilities = head.probabilities(TEST.vectors)
        assert run.scores["test_loss"] == pytest.approx(log_loss(TEST.labels, probabilities), abs=1e-5)
        assert run.scores["test_f1"] == pytest.approx(
            f1_score(TEST.labels, probabilities.argmax(axis=1), average="macro")
        )


def test_angle_shift_and_reset_score():
    spec = spec_of("ry")
    [run], [frozen] = (train(spec_of(name), SETTINGS, DATA, [1]) for name in ("ry", "ry-frozen"))
    initial = seeded_head(spec, FEATURES, CLASSES, 1).angles["weights"].detach().numpy()
    assert run.angle_shift == pytest.approx(np.sqrt(np.mean((run.weights["angles.weights"] - initial) ** 2)))
    reset = restore_head(spec, FEATURES, CLASSES, run.weights | {"angles.weights": initial})
    assert run.reset_test_loss == pytest.approx(
        log_loss(TEST.labels, reset.probabilities(TEST.vectors)), abs=1e-5
    )
    assert (frozen.angle_shift, frozen.reset_test_loss) == (0, frozen.scores["test_loss"])


@pytest.mark.parametrize("optimizer", ["adamw", "fadam"])
def test_a_stopped_run_resumes_to_identical_numbers(optimizer, tmp_path):
    settings = SETTINGS.model_copy(update={"optimizer": optimizer})
    checkpoint, epochs = tmp_path / "state", []

    def stop(training):
        if training.epoch == 2:
            with checkpoint.open("wb") as file:
                training.save(file)
            raise KeyboardInterrupt

    def note(training):
        epochs.append(training.epoch)

    checkpoint.write_bytes(b"cut short")
    with pytest.raises(KeyboardInterrupt):
        train(spec_of("ry"), settings, DATA, [0, 1], checkpoint, stop)
    resumed = train(spec_of("ry"), settings, DATA, [0, 1], checkpoint, note)
    assert epochs == [3]
    for run, undisturbed in zip(resumed, train(spec_of("ry"), settings, DATA, [0, 1]), strict=True):
        assert run.curves == undisturbed.curves
        assert np.array_equal(run.test_probabilities, undisturbed.test_probabilities)


@pytest.mark.parametrize(
    "name", ["encoding-only", "ry-rz", "amplitude", "amplitude-undressed", "strongly-entangling"]
)
def test_lightning_trains_the_same_model(name):
    settings, splits = thesis(epochs=1), TINY
    [fast], [slow] = (
        train(spec_of(name, simulator=s), settings, splits, [0]) for s in ("auto", "lightning.qubit")
    )
    assert slow.simulator == "lightning.qubit" != fast.simulator
    np.testing.assert_allclose(slow.test_probabilities, fast.test_probabilities, atol=1e-4)


def test_a_wrong_simulator_fails_the_run(monkeypatch):
    right = SizedCircuit.run

    def wrong(circuit, simulator, inputs, weights):
        values = right(circuit, simulator, inputs, weights)
        return values + 0.01 * (values - values.detach()) * (simulator == "statevector")

    monkeypatch.setattr(SizedCircuit, "run", wrong)
    [run] = train(spec_of("ry", simulator="statevector"), SETTINGS, DATA, [0])
    assert "differs from PennyLane" in run.cause


def test_wide_runs_are_checked_where_a_light_cone_fits(monkeypatch):
    settings, spec = thesis(epochs=1), spec_of("ry-rz", 40, depth=3)
    monkeypatch.setitem(CONE_WIRES, False, 10)
    assert 0 < train(spec, settings, DATA, [0])[0].lightning_error < 1e-5
    monkeypatch.setitem(CONE_WIRES, False, 4)
    assert train(spec, settings, DATA, [0])[0].lightning_error is None


def test_a_nan_loss_fails_by_name():
    runs = train(spec_of("classical"), thesis(learning_rate=1e30), DATA, [0, 1])
    assert [type(run) for run in runs] == [FailedRun] * 2
    assert "NaN in epoch 1" in runs[0].cause


def test_a_run_stopped_in_a_later_fold_resumes_with_the_models_that_are_left(tmp_path):
    rows = np.arange(93)
    data = replace(
        DATA, folds=[Fold(rows[:43], rows[43:63], rows[63:]), Fold(rows[50:], rows[30:50], rows[:30])]
    )
    job, epochs = (spec_of("classical"), fair(patience=2, batch_size=8), data, [0, 1], tmp_path / "state"), []

    def stop(progress):
        if progress.finished and progress.epoch == 6:
            with job[-1].open("wb") as file:
                progress.save(file)
            raise KeyboardInterrupt

    undisturbed = train(*job)
    with pytest.raises(KeyboardInterrupt):
        train(*job, stop)
    resumed = train(*job, lambda progress: epochs.append(progress.epoch))
    assert epochs == list(range(7, 7 + len(epochs)))
    for run, other in zip(resumed, undisturbed, strict=True):
        assert np.array_equal(run.test_probabilities, other.test_probabilities)


def test_heavy_cells_are_split_and_light_ones_stacked():
    cells = [
        HeadSpec("classical", 4),
        HeadSpec("ry", 8),
        HeadSpec("mlp", 0),
        HeadSpec("amplitude", 16),
        HeadSpec("ry", 4, simulator="lightning.qubit"),
    ]
    assert [seeds_per_trial(spec, thesis(), MRPC) for spec in cells] == [24, 24, 6, 1, 1]
    assert estimate(HeadSpec("amplitude", 18), thesis(), MRPC, 1).memory > 4 * 4 * 128 * 2**18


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
OWN = CircuitSource(
    "mine.py", PythonFile(Path("/mine.py"), ()), (("angles", ("depth", "qubits")),), text=OWN_RY
)


@pytest.mark.parametrize("ending", ["", "    return [qml.expval(qml.PauliZ(wire)) for wire in range(2)]"])
def test_a_users_circuit_trains_like_the_built_in_one(ending):
    settings, splits = thesis(epochs=1), TINY
    [own] = train(spec_of("mine", 2, custom=replace(OWN, text=OWN_RY + ending)), settings, splits, [0])
    [built_in] = train(spec_of("ry", 2), settings, splits, [0])
    np.testing.assert_allclose(own.test_probabilities, built_in.test_probabilities, atol=1e-5)
    assert own.angle_shift == pytest.approx(built_in.angle_shift, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("qml.RY(angle,", "qml.RYY(angle,", r"mine.py, line 11.*RYY"),
        ("def circuit", "def circuits", "Did you mean 'circuits'"),
        ("in angles:", "in angles", "SyntaxError.*line 8"),
        ("[0, 1]", "[0, 7]", "wire 7"),
        ("inputs, angles", "inputs, thetas", "takes 'thetas', which the study does not give it"),
    ],
)
def test_a_mistake_in_a_users_circuit_is_one_message(old, new, message):
    with pytest.raises(HeadError, match=message):
        rehearse(spec_of("mine", 2, custom=replace(OWN, text=OWN_RY.replace(old, new))), MRPC)
