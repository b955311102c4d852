import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import SweepError
from qtlbench.heads.catalogue import CustomCircuit, HeadSpec
from qtlbench.heads.training.protocol import TRAINING_VERSION, TrainingSettings
from qtlbench.sweeps.axes import GridBlock
from qtlbench.sweeps.grid import Cell, expand, possible_runs
from qtlbench.wording import spans

THESIS = [TrainingSettings()]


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
    specs = [cell.spec for cell in expand([block], THESIS, {})]
    counts = {head: sum(spec.head == head for spec in specs) for head in block.heads}
    assert counts == {"linear": 1, "classical": 2, "encoding-only": 2, "ry": 12}
    assert {spec.init_scale for spec in specs} == {0, 0.1, math.pi}


def test_blocks_give_their_union():
    blocks = [GridBlock(heads="ry", qubits="2-3", seeds=2), GridBlock(heads="ry", qubits="3-4", seeds=[1, 5])]
    seeds = {cell.spec.qubits: seeds for cell, seeds in expand(blocks, THESIS, {}).items()}
    assert seeds == {2: [0, 1], 3: [0, 1, 5], 4: [1, 5]}


def test_impossible_cells_are_left_out_with_the_reason():
    cells = expand([GridBlock(heads="amplitude-undressed", qubits="1-8", seeds=1)], THESIS, {})
    runs, left_out = possible_runs(cells, "key", 128)
    assert [run.cell.spec.qubits for run in runs] == [7, 8]
    assert left_out == [
        "Left out at 1-6 qubits: amplitude-undressed needs at least 7 qubits for 128 features."
    ]
    with pytest.raises(SweepError, match=r"no possible cell.*at least 9"):
        possible_runs(cells, "key", 512)


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(SweepError, match="limit is 200,000"):
        expand([GridBlock(qubits="1-1000", depth="1-1000", seeds=10_000)], THESIS, {})


def test_a_key_changes_with_all_that_decides_the_result():
    spec, circuit = HeadSpec("ry", 4), CustomCircuit("def f(inputs): ...", "a.py", "f", ())
    specs = [
        spec,
        *(replace(spec, **{key: value}) for key, value in [("head", "ry-rz"), ("qubits", 5), ("depth", 2)]),
        replace(spec, init_scale=0.3),
        replace(spec, simulator="mps"),
        replace(spec, custom=circuit),
        replace(spec, custom=replace(circuit, source="def f(inputs): pass")),
    ]
    changes = {
        "epochs": 1,
        "batch_size": 1,
        "learning_rate": 1.0,
        "optimizer": "adam",
        "decay": 1,
        "keep": "last",
    }
    cells = [Cell(spec, THESIS[0]) for spec in specs]
    cells += [Cell(spec, TrainingSettings(**{key: value})) for key, value in changes.items()]
    keys = [cell.key(features, seed) for cell in cells for features in "ab" for seed in (0, 1)]
    assert len(set(keys)) == len(keys)
    renamed = Cell(replace(spec, custom=replace(circuit, filename="b.py")), THESIS[0])
    assert renamed.key("a", 0) in keys


def test_keys_stay_as_released():
    """Stored runs are found by these. A default that changes must raise TRAINING_VERSION."""
    defaults = {"epochs": 30, "batch_size": 4, "learning_rate": 1e-3, "optimizer": "adamw"}
    cell = Cell(HeadSpec("ry", 4), TrainingSettings(**defaults, decay_every=10, decay=0.1, keep="best"))
    assert cell.recipe == (
        '{"circuit": null, "depth": 6, "head": "ry", "init_scale": 0.01, "qubits": 4, "simulator": "auto", '
        f'"training": {{}}, "training_version": {TRAINING_VERSION}}}'
    )
