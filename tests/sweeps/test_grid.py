import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import SweepError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.protocol import TRAINING_VERSION, Problem, TrainingSettings
from qtlbench.sweeps.axes import AXES, GridBlock
from qtlbench.sweeps.grid import Cell, expand, possible_runs
from qtlbench.wording import spans

THESIS, FAIR = [TrainingSettings(protocol="thesis")], [TrainingSettings(protocol="fair")]


def problem(features):
    return Problem(features, classes=2, train=100, validation=20, test=20)


def heads(grid):
    return {cell.spec.head for cell in grid.cells}


@pytest.mark.parametrize(
    "typed", ["1-3, 8", "1,2,3,8", "1 - 3 8", "1..3;8", "1\N{EN DASH}3,8,", [1, 2, 3, 8], ["1-3", 8, 8]]
)
def test_widths_as_people_type_them(typed):
    assert GridBlock(qubits=typed).qubits == (1, 2, 3, 8)


@given(st.sets(st.integers(0, 60), min_size=1))
@settings(derandomize=True)
def test_printed_ranges_read_back(numbers):
    assert GridBlock(qubits=spans(list(numbers))).qubits == tuple(sorted(numbers))


@pytest.mark.parametrize(("typed", "seeds"), [(3, (0, 1, 2)), ("3", (0, 1, 2)), ([3], (3,)), ("2-3", (2, 3))])
def test_a_lone_number_of_seeds_is_a_count(typed, seeds):
    assert GridBlock(seeds=typed).seeds == seeds


def test_an_axis_multiplies_only_the_heads_that_it_affects():
    block = GridBlock(
        heads="linear classical encoding-only ry", qubits="2-3", depth="1-3", init_scale="0.1, pi"
    )
    specs = [cell.spec for cell in expand([block], THESIS, {}).cells]
    counts = {head: sum(spec.head == head for spec in specs) for head in block.heads}
    assert counts == {"linear": 1, "classical": 2, "encoding-only": 2, "ry": 12}
    assert {spec.init_scale for spec in specs} == {0, 0.1, math.pi}


@pytest.mark.parametrize("axis", [axis for axis in AXES.values() if axis.in_grid], ids=lambda axis: axis.name)
def test_every_axis_of_the_grid_reaches_the_key_and_the_label(axis):
    block = GridBlock(heads="ry", **{"qubits": 4, axis.name: [axis.default, axis.other]})
    cells = expand([block], THESIS, {}).cells
    assert [cell.values[axis.name] for cell in cells] == [axis.default, axis.other]
    assert len({cell.key("a", 0) for cell in cells}) == len({cell.label for cell in cells}) == 2


def test_a_fair_grid_has_derived_controls_and_baselines():
    grid = expand([GridBlock(heads="classical encoding-only ry", qubits="1, 4")], FAIR, {})
    baselines = {"logistic", "svm", "trees", "mlp"}
    assert heads(grid) == {"classical", "encoding-only", "ry", "ry-twin", "ry-separable", *baselines}
    assert grid.controls == {"ry": ["ry-twin", "ry-separable"]}
    # One qubit has nothing to entangle, so that control would be the circuit itself.
    assert [cell.spec.qubits for cell in grid.cells if cell.spec.head == "ry-separable"] == [4]


def test_a_protocol_is_only_defaults():
    block = GridBlock(heads="ry ry-rz", controls="frozen dense ry-rz", baselines="svm")
    for protocols in (THESIS, FAIR):
        grid = expand([block], protocols, {})
        assert heads(grid) == {"ry", "ry-rz", "ry-frozen", "ry-rz-frozen", "dense", "svm"}
        assert grid.controls == {"ry": ["ry-frozen", "dense", "ry-rz"], "ry-rz": ["ry-rz-frozen", "dense"]}
    assert heads(expand([GridBlock(heads="ry", controls=[], baselines=[])], FAIR, {})) == {"ry"}
    assert expand([GridBlock(heads="ry")], THESIS, {}).controls == {"ry": ["encoding-only", "classical"]}


def test_classical_heads_are_trained_once_for_all_noise_and_baselines_for_all_rates():
    protocols = [TrainingSettings(protocol="fair", learning_rate=rate) for rate in (0.1, 0.01)]
    cells = expand([GridBlock(heads="classical ry", qubits=3, noise=[0.01, 0.1])], protocols, {}).cells
    counts = Counter(cell.spec.head for cell in cells)
    assert [counts[head] for head in ("ry", "ry-separable", "ry-twin", "classical", "svm")] == [6, 6, 2, 2, 1]


def test_a_train_size_must_fit_the_training_rows():
    cells = expand([GridBlock(heads="linear", seeds=1, train_size="50, 100, 101, All")], THESIS, {}).cells
    runs, (reason,) = possible_runs(cells, "key", problem(8))
    assert [run.cell.settings.train_size for run in runs] == [50, None]
    assert reason.startswith("Left out at train_size 101")


def test_blocks_give_their_union():
    blocks = [GridBlock(heads="ry", qubits="2-3", seeds=2), GridBlock(heads="ry", qubits="3-4", seeds=[1, 5])]
    seeds = {cell.spec.qubits: seeds for cell, seeds in expand(blocks, THESIS, {}).cells.items()}
    assert seeds == {2: [0, 1], 3: [0, 1, 5], 4: [1, 5]}


def test_impossible_cells_are_left_out_with_the_reason():
    cells = expand([GridBlock(heads="amplitude-undressed", qubits="1-8", seeds=1)], THESIS, {}).cells
    runs, left_out = possible_runs(cells, "key", problem(128))
    assert [run.cell.spec.qubits for run in runs] == [7, 8]
    assert left_out == [
        "Left out at 1-6 qubits: amplitude-undressed needs at least 7 qubits for 128 features."
    ]
    with pytest.raises(SweepError, match=r"no possible cell.*at least 9"):
        possible_runs(cells, "key", problem(512))


def test_a_grid_that_loses_every_circuit_says_so():
    cells = expand([GridBlock(heads="ry", qubits=12, input_layer="pca")], FAIR, {}).cells
    assert possible_runs(cells, "key", problem(8))[1][-1].startswith("No circuit is left")


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(SweepError, match="limit is 200,000"):
        expand([GridBlock(qubits="1-1000", depth="1-1000", seeds=10_000)], THESIS, {})


def test_a_key_changes_with_all_that_decides_the_result():
    spec = HeadSpec("ry", 4)
    specs = [
        spec,
        *(replace(spec, **{key: value}) for key, value in [("head", "ry-rz"), ("qubits", 5), ("depth", 2)]),
        replace(spec, init_scale=0.3),
        replace(spec, simulator="mps"),
        replace(spec, input_layer="pca"),
        replace(spec, noise=0.01),
    ]
    changes = {
        "epochs": 1,
        "batch_size": 1,
        "learning_rate": 1.0,
        "optimizer": "adam",
        "decay": 1,
        "keep": "last",
        "train_size": 50,
        "scale": "standard",
    }
    cells = [Cell(spec, THESIS[0]) for spec in specs]
    cells += [
        Cell(spec, TrainingSettings(protocol="thesis", **{key: value})) for key, value in changes.items()
    ]
    keys = [cell.key(features, seed) for cell in cells for features in "ab" for seed in (0, 1)]
    assert len(set(keys)) == len(keys)


def test_keys_stay_as_released():
    """Stored runs are found by these. A default that changes must raise TRAINING_VERSION."""
    defaults = {
        "protocol": "thesis",
        "epochs": 30,
        "batch_size": 4,
        "learning_rate": 1e-3,
        "optimizer": "adamw",
    }
    cell = Cell(HeadSpec("ry", 4), TrainingSettings(**defaults, decay_every=10, decay=0.1, keep="best"))
    assert cell.recipe == (
        '{"circuit": null, "depth": 6, "head": "ry", "init_scale": 0.01, "qubits": 4, "simulator": "auto", '
        f'"training": {{}}, "training_version": {TRAINING_VERSION}}}'
    )
