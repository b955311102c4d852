from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from qtlbench.analysis.report.answer import opening
from qtlbench.analysis.statistics.contrasts import part_of
from qtlbench.analysis.statistics.intervals import Interval
from qtlbench.analysis.statistics.results import ACCURACY, LOSS
from qtlbench.analysis.statistics.verdicts import judge
from qtlbench.heads.catalogue import CustomCircuit, HeadSpec

from .simulated import assemble, findings_of, full_grid, grid, is_head, simulate, stored

HEADS = ("classical", "encoding-only", "ry")


def pick(comparisons, head="ry", control="classical", metric=ACCURACY):
    (found,) = (
        c
        for c in comparisons
        if (c.question.variant.head, c.question.control, c.metric) == (head, control, metric)
    )
    return found


def dead_classical(widths):
    return lambda run: run["spec"].head == "classical" and run["spec"].qubits in widths


@pytest.mark.parametrize(
    ("value", "half_width", "on_accuracy", "on_loss"),
    [
        (0.005, 0.002, "equivalent", "equivalent"),
        (0.02, 0.015, "better", "worse"),
        (-0.02, 0.015, "worse", "better"),
        (0.005, 0.006, "inconclusive", "inconclusive"),
    ],
)
def test_the_rules(value, half_width, on_accuracy, on_loss):
    interval = Interval(value, half_width, 0, 0)
    assert (judge(interval, ACCURACY, 0.01), judge(interval, LOSS, 0.01)) == (on_accuracy, on_loss)


@pytest.mark.parametrize(
    ("head", "gain", "answer"), [("ry", 0.2, "Yes."), ("ry-rz", 0.2, "Perhaps."), ("ry", -0.2, "No.")]
)
def test_the_answer_credits_only_the_circuit(head, gain, answer):
    findings = findings_of(simulate(grid([*HEADS[:2], head]), 1000, gain=is_head(head, gain)))
    assert {c.verdict for c in findings.primary} == {"better" if gain > 0 else "worse"}
    assert opening(findings).answer == answer
    assert ("input layer" in "".join(findings.primary[0].notes())) == (head == "ry-rz")


def test_beating_one_control_of_two_is_no_yes():
    findings = findings_of(simulate(grid(HEADS), 5000, gain=is_head("classical", -0.2)))
    assert pick(findings.primary).verdict == "better"
    assert opening(findings).answer == "No."


def test_heads_that_are_settled_are_named_when_another_is_not():
    study = simulate(grid(HEADS) + grid(["ry-rz"], seeds=1), 5000)
    said = opening(findings_of(study))
    assert said.answer == "Not shown."
    assert "`ry` is matched or beaten by a control" in said.reason
    assert "Not enough data for a verdict on `ry-rz`: there is only one seed a width." in said.caveats


def test_a_gain_that_the_mean_over_widths_hides_is_mentioned():
    study = simulate(grid(HEADS), 5000, gain=lambda run: 0.2 * (run["spec"].qubits - 3) * is_head("ry")(run))
    said = opening(findings_of(study))
    assert said.answer != "Yes."
    assert said.caveats == ["In the secondary comparisons by width, `ry` beat every control at width 4."]


def test_the_margin_is_the_studys():
    study = simulate(grid(HEADS), 1000, gain=is_head("ry", 0.1))
    assert pick(findings_of(study).primary).verdict == "better"
    assert pick(findings_of(study, accuracy_margin=0.2).primary).verdict == "equivalent"


@pytest.mark.parametrize(("examples", "verdict"), [(153, "inconclusive"), (25_000, "equivalent")])
def test_agreeing_on_every_example_is_equivalence_only_on_many(examples, verdict):
    rng = np.random.default_rng(0)
    labels, votes = rng.integers(2, size=(2, examples))
    runs = grid(HEADS, [4])
    sure = [np.where(votes, 0.8, 0.2) + rng.normal(0, 1e-4, examples) for _ in runs]
    rows = [stored(run, np.stack([1 - p, p], axis=1), labels) for run, p in zip(runs, sure, strict=True)]
    primary = findings_of(assemble(runs, rows, labels)).primary
    assert {c.verdict for c in primary} == {verdict}
    assert min(c.interval.half_width for c in primary) >= 3 / examples
    assert {c.would_help for c in primary} == {"more test data" if examples == 153 else None}


def test_noisy_seeds_call_for_more_seeds():
    luck = np.random.default_rng(0)
    findings = findings_of(simulate(grid(HEADS), 5000, gain=lambda run: luck.normal(0, 0.1)))
    comparison = pick(findings.primary)
    assert (comparison.verdict, comparison.would_help) == ("inconclusive", "more seeds")
    assert comparison.interval.detectable > comparison.interval.half_width
    assert "more seeds would help" in opening(findings).sentences[-1]


@pytest.mark.parametrize("dead", [[1], [1, 2]])
def test_a_collapsed_control_gives_no_better(dead):
    findings = findings_of(simulate(grid(HEADS, (1, 2)), 4000, collapses=dead_classical(dead)))
    comparison = pick(findings.primary)
    assert comparison.interval.low > 0.01
    assert (comparison.verdict, comparison.collapsed_widths) == ("inconclusive", dead)
    assert "better" not in {c.verdict for c in findings.primary + findings.by_width + findings.parts}
    assert "collapsed" in opening(findings).caveats[0]
    widespread = findings.study.runs["collapsed"].mean() > 0.25
    assert any("try more epochs" in warning for warning in opening(findings).warnings) == widespread


def test_heads_that_mostly_collapse_together_are_not_called_equivalent():
    findings = findings_of(simulate(grid(HEADS, (1, 2, 3, 4)), 4000, collapses=lambda run: run["seed"] > 0))
    assert {comparison.verdict for comparison in findings.primary} == {"not enough data"}
    assert "classical both collapsed in most runs" in opening(findings).reason


@pytest.mark.parametrize(("gain", "said"), [(0.3, True), (0, False)])
def test_a_linear_head_ahead_of_every_circuit_is_named(gain, said):
    findings = findings_of(simulate(grid(("linear", *HEADS)), 2000, gain=is_head("linear", gain)))
    assert any("`linear`" in caveat for caveat in opening(findings).caveats) == said


def test_a_gain_that_holds_without_the_collapsed_width_is_credited():
    study = simulate(grid(HEADS, (1, 2)), 2000, gain=is_head("ry", 0.2), collapses=dead_classical([1]))
    assert pick(findings_of(study).primary).verdict == "better"


def test_cells_with_one_seed_and_other_heads_wide_points_leave_a_comparison_as_it_was():
    study = simulate(
        full_grid(), gain=lambda run: -0.3 * (run["spec"].qubits > 16 and run["spec"].is_quantum)
    )
    regular = replace(study, runs=study.runs.filter(pl.col("qubits") <= 16))
    ragged, plain = (pick(findings_of(one).primary, "amplitude") for one in (study, regular))
    assert ragged.interval == plain.interval
    assert (ragged.lone_widths, plain.lone_widths) == ([17, 18], [])


def test_only_runs_that_both_heads_have_are_compared():
    runs = grid(["ry"], (2, 4, 110)) + grid(["classical"], (2, 4), seeds=4)
    study = simulate(runs, gain=lambda run: run["spec"].qubits / 100 + run["seed"] / 20)
    shared = study.runs.filter(pl.col("qubits") < 110, pl.col("seed") < 4).group_by("head")
    accuracy = dict(shared.agg(pl.col("test_accuracy").mean()).rows())
    comparison = pick(findings_of(study).primary)
    assert comparison.difference == pytest.approx(accuracy["ry"] - accuracy["classical"])
    assert len(comparison.pairs) == 8


def test_a_larger_family_has_wider_intervals():
    study = simulate(grid([*HEADS, "ry-rz", "amplitude"]))
    fewer = replace(study, runs=study.runs.filter(pl.col("head").is_in(HEADS)))
    wide, narrow = (pick(findings_of(one).primary).interval for one in (study, fewer))
    assert wide.value == narrow.value
    assert wide.half_width > 1.05 * narrow.half_width


def test_settings_are_judged_apart_and_a_control_serves_every_depth():
    def gain(run):
        return 0.2 * (run["spec"].depth == 2) - 0.4 * (run["optimizer"] == "fadam")

    findings = findings_of(simulate(grid(HEADS, depth=[2, 6], optimizer=["adamw", "fadam"]), 2000, gain=gain))
    assert findings.study.axes == ["depth", "optimizer"]
    rows = [c.row(findings.study) for c in findings.primary]
    assert len(rows) == 16
    assert all((row["verdict"] == "better") == (row["depth"] == 2) for row in rows)
    assert "worse" not in {row["verdict"] for row in rows}
    assert {(c.question.control, c.verdict) for c in findings.settings} == {
        ("depth 6", "better"),
        ("adamw", "worse"),
    }


def test_one_grid_on_two_simulators_is_not_pooled():
    runs = grid(HEADS) + grid(HEADS[1:], simulator=["lightning.qubit"])
    findings = findings_of(simulate(runs))
    assert findings.study.axes == ["simulator"]
    assert {len(c.pairs) for c in findings.primary} == {12}
    assert len(findings.primary) == 8


def test_a_gain_is_traced_to_its_part():
    heads = (*HEADS, "classical-tanh", "ry-frozen", "ry-separable")
    study = simulate(grid(heads), 2000, gain=lambda run: 0.2 * (run["spec"].head in ("ry", "ry-frozen")))
    helping = {part_of(c.question) for c in findings_of(study).parts if c.verdict == "better"}
    assert helping == {"the CNOTs", "an untrained circuit", "the whole trained circuit"}


def test_a_users_circuit_meets_the_same_controls():
    circuit = CustomCircuit("def f(inputs, angles): pass", "my.py", "f", (("angles", ("depth", "qubits")),))
    study = simulate(grid([*HEADS[:2], HeadSpec("mine", 1, custom=circuit)]), 1000, gain=is_head("mine", 0.2))
    assert opening(findings_of(study)).reason == "`mine` beat every control on accuracy and loss."
