import csv
import math
from importlib.resources import files

import pytest
from studies import SMALL, VECTORS

from qtlbench.errors import InputError
from qtlbench.heads.training.protocol import Problem
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.stages import check_fits
from qtlbench.pipeline.study import load_studies, load_study, presets
from qtlbench.sweeps.grid import possible_runs


def load(tmp_path, text, **options):
    (tmp_path / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(str(tmp_path / "study.toml"), StudyOptions(**options))


def runs(preset, features=128, **options):
    problem = Problem(features, classes=2, train=2400, validation=100, test=100)
    return possible_runs(load_study(preset, StudyOptions(**options)).cells, "key", problem)[0]


def cells(preset, **options):
    return {(run.cell.spec.head, run.cell.spec.qubits) for run in runs(preset, **options)}


@pytest.mark.parametrize("preset", presets())
def test_every_preset_has_linear_with_six_seeds(preset):
    assert {run.seed for run in runs(preset) if run.cell.spec.head == "linear"} == set(range(6))


def test_mrpc_thesis_is_the_published_table():
    table = next(
        path
        for path in (files("qtlbench.analysis.statistics") / "papers").iterdir()
        if path.name == "mrpc.csv"
    )
    rows = csv.DictReader(line for line in table.read_text().splitlines() if not line.startswith("#"))
    assert cells("mrpc-thesis") == {(row["head"], int(row["qubits"])) for row in rows if row["qubits"]}
    assert len(runs("mrpc-thesis")) == 97 * 6


def test_studies_share_the_runs_that_they_have_in_common():
    assert {*runs("mrpc-thesis")} < {*runs("mrpc")}
    assert len({*runs("mrpc-wide")} - {*runs("mrpc-thesis")}) == 6 + 3 * 2 * 6
    assert len({*runs("mrpc-depth")} & {*runs("mrpc")}) == (1 + 3 * 2) * 6
    assert len({*runs("mrpc-fadam")} & {*runs("mrpc")}) == (1 + 3 * 3) * 6
    assert len({*runs("ants-bees-wide", 512)} - {*runs("ants-bees", 512)}) == 4 * 2 * 6


def test_baronias_hybrid_has_the_papers_shape_and_protocol():
    (cell,) = {run.cell for run in runs("imdb", heads="strongly-entangling")}
    assert (cell.spec.qubits, cell.spec.depth, cell.spec.init_scale) == (4, 3, math.pi)
    assert (cell.settings.batch_size, cell.settings.decay, cell.settings.keep) == (512, 1, "last")


def test_heads_stay_in_their_own_blocks_and_a_new_one_joins_the_first():
    assert cells("mrpc-bert-tuned", heads="amplitude-undressed,dense") == {
        ("amplitude-undressed", 10),
        *(("dense", qubits) for qubits in range(1, 9)),
    }


def test_a_circuit_that_the_grid_passes_over_is_named(tmp_path):
    (tmp_path / "a.py").write_text("def circuit(inputs, angles): ...")
    text = VECTORS + '[circuits.mine]\nfile = "a.py"\nweights = { angles = ["qubits"] }\n[grid]\n'
    assert "mine is not among grid.heads" in load(tmp_path, text + 'heads = "linear"').remarks[0]
    assert load(tmp_path, text, heads="linear").remarks == []


def test_other_options_replace_their_axis_in_every_block():
    chosen = runs("mrpc-wide", qubits="7", seeds="2", epochs=3, settings=["grid.depth=[1, 2]"])
    assert {(run.cell.spec.qubits, run.seed) for run in chosen} == {(q, s) for q in (0, 7) for s in (0, 1)}
    assert {(run.cell.spec.depth, run.cell.settings.epochs) for run in chosen} == {(0, 3), (1, 3), (2, 3)}


@pytest.mark.parametrize("value", ["adam,fadam", "[adam, fadam]", '["adam", "fadam"]', "Adam FAdam"])
def test_set_takes_a_list_however_the_shell_left_it(value):
    chosen = runs("cola", settings=[f"training.optimizer={value}"])
    assert {run.cell.settings.optimizer for run in chosen} == {"adam", "fadam"}


def test_a_path_is_taken_from_the_file_or_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    assert load(tmp_path, VECTORS).data.path == tmp_path / "vectors.parquet"
    assert load(tmp_path, VECTORS, settings=["data.source=x.npz"]).data.path == tmp_path.parent / "x.npz"


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\N{ZERO WIDTH NO-BREAK SPACE}" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("[grid]", "[Grid]").replace("epochs", "EPOCHS").replace('"ry"', '"RY"'),
        lambda text: text.replace('["classical", "ry"]', '"classical, ry"'),
        lambda text: text.replace("seeds = 2", 'seeds = "2"').replace("[grid]", "[[grid]]"),
        lambda text: text + 'Batch-Size = "4"\nlearning_rate = "1e-3"',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, retype):
    clean, retyped = load(tmp_path, VECTORS + SMALL), load(tmp_path, retype(VECTORS + SMALL))
    assert (retyped.data, retyped.cells) == (clean.data, clean.cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VECTORS + "[gird]", "Did you mean 'grid'"),
        (VECTORS + "[grid]\nqbits = 4", "Did you mean 'qubits'"),
        (VECTORS + "[grid]\nepochs = 4", r"epochs belongs under .*\[training\]"),
        (VECTORS + '[grid]\nheads = "clasical"', "Did you mean 'classical'"),
        (VECTORS + '[grid]\nsimulator = "lightning"', "Did you mean 'lightning.qubit'"),
        (VECTORS + '[grid]\nheads = "linear"\nsimulator = "statevecter"', "Did you mean 'statevector'"),
        (VECTORS + '[grid]\nqubits = "8-4"', "runs backwards"),
        (VECTORS + "[grid]\nqubits = 1-4", "line 7"),
        (VECTORS + "[grid]\nqubits = 2.5", "qubits = 2.5"),
        (VECTORS + "[grid]\nqubits = true", "true and false"),
        (VECTORS + "[grid]\nqubits = []", "not be empty"),
        (VECTORS + "[grid]\nqubits = 1001", "1000"),
        (VECTORS + "[grid]\nseeds = 0", "number of seeds"),
        (VECTORS + "[grid]\nseeds = 1\nSeeds = 2", "twice"),
        (VECTORS + '[grid]\ncontrols = "twins"', "Did you mean 'twin'"),
        (VECTORS + '[grid]\nheads = "classical-twin"', "Unknown head"),
        (VECTORS + '[grid]\nbaselines = "forest"', "Unknown baseline"),
        (VECTORS + '[grid]\ninput_layer = "linear"', "'pca'"),
        (VECTORS + "[grid]\nnoise = 2", "noise = 2"),
        (VECTORS + "[grid]\ntrain_size = 0.5", "train_size = 0.5"),
        (VECTORS + "[grid]\ntrain_size = 0", "train_size = 0"),
        (VECTORS + "[training]\ntrain_size = 50", r"belongs under .*\[grid\]"),
        (VECTORS + '[training]\nprotocol = "just"', "'fair'"),
        (VECTORS + "[training]\nlearning_rate = true", "learning_rate"),
        (VECTORS + "[tune]\nlearning_rate = [0]", r"\[tune\] learning_rate"),
        (VECTORS + "[training]\nlearning_rate = []", "learning_rate"),
        (VECTORS + '[training]\nlearning_rate = "0,001"', "learning_rate"),
        (VECTORS + '[training]\noptimizer = "sgd"', "'adamw'"),
        (VECTORS + '[circuits.ry]\nfile = "a.py"', "no other head or control has"),
        (VECTORS + '[circuits.mine]\nfile = "a.py"', "cannot read .*a.py"),
        (VECTORS.replace('"none"', "\N{LEFT DOUBLE QUOTATION MARK}none"), "straight quotes"),
        ("qubits = 4\n" + VECTORS, r"belongs under .*\[grid\]"),
        (VECTORS.encode("utf-16"), "not UTF-8"),
        ("", "needs the key source"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["mprc"], {}, "Did you mean 'mrpc'"),
        (["mrpc"], {"settings": ["depth=3"]}, "section.key=value"),
        (["mrpc"], {"settings": ["grid.dept=3"]}, "Did you mean 'grid.depth'"),
        (["mrpc"], {"name": "../up"}, "cannot name"),
        (["mrpc", "cola"], {"name": "both"}, "one study at a time"),
    ],
)
def test_a_mistaken_option_is_refused(names, options, message):
    with pytest.raises(InputError, match=message):
        load_studies(names, StudyOptions(**options))


def test_a_run_belongs_to_what_its_circuit_does(tmp_path):
    text = VECTORS + '[circuits.iqp]\nfile = "my.py"\nweights = { angles = ["qubits"] }\n[grid]\nqubits = 2'
    circuit = b"from gates import turn\ndef circuit(inputs, angles):\n    turn(inputs[0] + angles[0], 0)\n"

    def keys(source, gate):
        (tmp_path / "my.py").write_bytes(source)
        (tmp_path / "gates.py").write_text(f"from pennylane import {gate} as turn")
        return {cell.key("features", 0): cell.spec.head for cell in load(tmp_path, text).cells}

    first = keys(circuit, "RY")
    assert keys(b"\xef\xbb\xbf# a remark\r\n" + circuit.replace(b"\n", b"\r\n"), "RY") == first
    assert {head for _, head in keys(circuit, "RX").items() ^ first.items()} == {"iqp", "iqp-twin"}


def test_heads_keeps_controls_and_baselines():
    baselines = {"logistic", "svm", "trees", "mlp"}
    assert {head for head, _ in cells("demo", heads="ry")} == {"ry", "ry-twin", "ry-separable", *baselines}
    assert {head for head, _ in cells("demo", heads="classical")} == {"classical", *baselines}
    assert ("amplitude-undressed-twin", 10) in cells("mrpc-bert", heads="amplitude-undressed-twin")


def test_a_given_rate_is_not_tuned_and_tune_replaces_the_candidates(tmp_path):
    text = VECTORS + '[grid]\nheads = "linear"\nbaselines = []\n[tune]\nweight_decay = "0.1, 1e-3"\n'
    (tuned,) = load(tmp_path, text).cells
    assert tuned.settings.tune.weight_decay == (0.001, 0.1) and len(tuned.settings.tune.learning_rate) > 1
    given = load(tmp_path, text + "[training]\nlearning_rate = [0.1, 0.2]").cells
    assert [{rate for rate, _ in cell.settings.candidates} for cell in given] == [{0.1}, {0.2}]


def test_a_circuit_that_no_simulator_holds_is_refused_before_the_features(tmp_path):
    with pytest.raises(InputError, match=r"memory|would need"):
        check_fits(load(tmp_path, VECTORS + '[grid]\nheads = "amplitude"\nqubits = 60'), 2**40)
