"""`compare`, which must be `qtl run` by another door."""

import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pennylane as qml
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from studies import finished, wait_for

from qtlbench import compare
from qtlbench.errors import InputError, SweepFailed

# The study of `undisturbed`.
SMALL = {"heads": ["classical", "ry"], "qubits": range(2, 5), "seeds": 2, "workers": 1}
SMALL["training"] = {"protocol": "thesis", "epochs": 2}
TINY = SMALL | {"heads": "classical", "qubits": 2}


@pytest.fixture(scope="module")
def data(undisturbed):
    frame = pl.read_parquet(undisturbed.folder / "vectors.parquet")
    return np.array(frame["features"].to_list(), np.float32), frame["label"].to_numpy()


def same_runs(ours, theirs):
    assert_frame_equal(ours.drop("seconds"), theirs.drop("seconds"), abs_tol=1e-6)


def test_arrays_give_what_qtl_run_gives_and_leave_no_file(data, undisturbed, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setattr(tempfile, "tempdir", str(empty))
    before = torch.get_num_threads(), torch.random.get_rng_state().tolist()
    result = compare(*data, **SMALL)
    assert (torch.get_num_threads(), torch.random.get_rng_state().tolist()) == before

    theirs = undisturbed.out / "reports/study"
    same_runs(result.runs, pl.read_parquet(theirs / "runs.parquet"))
    assert f"did the circuit help? {result.answer}" in undisturbed.output
    assert result.answer in repr(result) and result.answer in result._repr_html_()
    result.save(tmp_path / "report")
    assert (tmp_path / "report/verdicts.csv").read_text() == (theirs / "verdicts.csv").read_text()

    sweep, row = undisturbed.sweep(), result.runs.filter(head="ry", qubits=3, seed=1).row(0, named=True)
    vectors, labels = sweep.features.read("test")
    logits = result.head("ry", qubits=3, seed=1)(torch.tensor(result.encode(vectors)))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels))
    assert loss.item() == pytest.approx(row["test_loss"], abs=1e-5)
    with pytest.raises(InputError, match=r"No run has qubits=9.+2, 3, 4"):
        result.head("ry", qubits=9)
    assert list(empty.iterdir()) == []


def test_out_shares_runs_with_qtl_in_both_directions(data, swept):
    stored = {path: path.stat().st_mtime_ns for path in swept.stored()}
    more = compare(torch.tensor(data[0]), list(data[1]), **TINY | {"seeds": 3}, out=swept.out)
    assert stored.items() < {path: path.stat().st_mtime_ns for path in swept.stored()}.items()
    assert "13 of 18 runs done" in swept.call("status", "--seeds", 3)

    from_file = compare(swept.folder / swept.file, heads="classical", qubits=[2], seeds=3, out=swept.out)
    same_runs(from_file.runs, more.runs)
    assert len(swept.stored()) == 13


def test_frames_groups_and_a_test_split_reach_the_study(data):
    X, y = pl.DataFrame(data[0]), np.array(["ill", "well"])[data[1]]
    groups = np.arange(60) // 4
    given = {"groups": groups[:40], "test": (X[40:], y[40:], groups[40:]), **TINY}
    result = compare(X[:40], y[:40], **given)
    given["test"] = (X[40:].to_pandas(), y[40:], groups[40:])
    same_runs(compare(X[:40].to_pandas(), y[:40], **given).runs, result.runs)

    head = result.head(seed=0)
    predicted = np.array(head.class_names)[head(torch.tensor(result.encode(X[40:]))).argmax(1)]
    assert (predicted == y[40:]).mean() == pytest.approx(result.runs.filter(seed=0)["test_accuracy"].item())


def test_one_layer_joins_the_heads_at_its_own_width(data):
    @qml.qnode(qml.device("default.qubit", wires=3))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3))
        qml.BasicEntanglerLayers(weights, range(3))
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    layer = qml.qnn.TorchLayer(circuit, {"weights": (1, 3)})
    before = layer.weights.detach().clone()
    runs = compare(*data, **TINY | {"qubits": None}, circuits={"mine": layer}).runs
    assert set(runs.select("head", "qubits").rows()) == {("classical", 3), ("mine", 3)}
    assert torch.equal(layer.weights, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"qbits": 4}, "Did you mean 'qubits'"),
        ({"epochs": 4}, r'training=\{"epochs"'),
        ({"heads": [len]}, "circuits="),
        ({"heads": "rx"}, "Did you mean 'ry'"),
        ({"training": 50}, "must be a dictionary"),
        ({"training": {"epoch": 5}}, "Did you mean 'epochs'"),
        ({"circuits": [len]}, "names each"),
        ({"circuits": {"ry": len}}, "needs a name"),
        ({"circuits": {"mine": 3}}, "mine"),
        ({"circuits": {"mine": lambda inputs, weights: None}}, r"QuantumLayer\(qnode"),
        ({"workers": -1}, "Leave it out for all cores"),
        ({"cluster": "slurm"}, "needs out="),
        ({"groups": [1, 2]}, "has 2"),
        ({"data": {"group": "patient"}}, "groups="),
        ({"y": None}, "needs y"),
        ({"X": "demo"}, "give it alone"),
    ],
)
def test_a_wrong_argument_gets_a_short_error(data, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"X": data[0], "y": data[1]} | arguments)


def test_a_study_whose_every_run_fails_says_why(data):
    with pytest.raises(SweepFailed, match="the loss became NaN"):
        compare(*data, **TINY | {"training": {"protocol": "thesis", "epochs": 1, "learning_rate": 1e38}})


SCRIPT = """
import numpy as np, pennylane as qml
from polars.testing import assert_frame_equal
from qtlbench import compare

print("the script has started")

def make_layer(qubits):
    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(qubits))
        qml.BasicEntanglerLayers(weights, range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]
    return qml.qnn.TorchLayer(circuit, {"weights": (1, qubits)})

X, y = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 2
study = dict(heads="classical", circuits={"mine": make_layer}, qubits=[2, 3], seeds=2, baselines=["logistic"])
here, on_ray = (
    compare(X, y, **study, training={"epochs": 2}, cluster=cluster, workers=workers).runs.drop("seconds")
    for cluster, workers in (("none", 2), ("local", 1))
)
assert_frame_equal(here, on_ray, check_exact=True)
print(sorted(set(here["head"])))
"""


def start(command, folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=folder, env=environment, **pipes)


@pytest.mark.slow
def test_a_script_without_a_guard_gets_the_same_numbers_here_and_on_ray(host, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    output = finished(start(host.command(sys.executable, "script.py", cwd=tmp_path), tmp_path))
    assert output.count("the script has started") == 1
    assert "['classical', 'logistic', 'mine', 'mine-" in output
    assert "Ray dashboard" in output


@pytest.mark.slow
def test_an_interrupt_reaches_the_caller_and_leaves_nothing(tmp_path):
    script = """
import numpy as np, psutil
from qtlbench import compare
try:
    training = {"protocol": "thesis", "epochs": 100_000}
    compare(np.eye(60), np.arange(60) % 2, heads="classical", training=training, workers=2)
except KeyboardInterrupt:
    print("children:", psutil.Process().children())
"""
    process = start([sys.executable, "-c", script], tmp_path)
    wait_for(lambda: list(tmp_path.glob("*/launches/*/*.epoch")), "training")
    process.send_signal(signal.SIGINT)
    assert "children: []" in finished(process)
    assert list(tmp_path.glob("qtl*")) == []
