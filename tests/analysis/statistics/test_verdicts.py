import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from qtlbench.analysis.report import Report
from qtlbench.analysis.report.datafiles import against
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics.intervals import Interval
from qtlbench.analysis.statistics.verdicts import judge
from qtlbench.heads.training.metrics import ACCURACY, LOSS

from ..simulated import (
    FAIR_HEADS,
    MINE,
    assemble,
    fair,
    findings_of,
    full_grid,
    grid,
    is_head,
    noisy,
    simulate,
    stored,
)

HEADS = ("classical", "encoding-only", "ry")


def pick(comparisons, head="ry", control="classical", metric=ACCURACY):
    (found,) = (
        c
        for c in comparisons
        if (c.question.variant.head, c.question.control, c.metric) == (head, control, metric)
    )
    return found


def said(findings, macro):
    return Words(findings).say(f"opening.{macro}")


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
    assert findings.conclusion.answer == answer
    assert ("input layer" in Words(findings).say("notes.comparison", findings.primary[0])) == (
        head == "ry-rz"
    )


def test_beating_one_control_of_two_is_no_yes():
    findings = findings_of(simulate(grid(HEADS), 5000, gain=is_head("classical", -0.2)))
    assert pick(findings.primary).verdict == "better"
    assert findings.conclusion.answer == "No."


def test_heads_that_are_settled_are_named_when_another_is_not():
    study = simulate(grid(HEADS) + grid(["ry-rz"], seeds=1), 5000)
    findings = findings_of(study)
    assert findings.conclusion.answer == "Not shown."
    assert "`ry` is matched or beaten by a control" in said(findings, "reason")
    assert "Not enough data for a verdict on `ry-rz`: there is only one seed a width." in said(
        findings, "caveats"
    )


def test_a_gain_that_the_mean_over_widths_hides_is_mentioned():
    study = simulate(grid(HEADS), 5000, gain=lambda run: 0.2 * (run["spec"].qubits - 3) * is_head("ry")(run))
    findings = findings_of(study)
    assert findings.conclusion.answer != "Yes."
    assert (
        said(findings, "caveats")
        == "In the secondary comparisons by width, `ry` beat every control at width 4."
    )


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
    primary = findings_of(assemble(rows, labels)).primary
    assert {c.verdict for c in primary} == {verdict}
    assert min(c.interval.half_width for c in primary) >= 3 / examples
    assert {c.would_help for c in primary} == {"more test data" if examples == 153 else None}


def test_noisy_seeds_call_for_more_seeds():
    luck = np.random.default_rng(0)
    findings = findings_of(simulate(grid(HEADS), 5000, gain=lambda run: luck.normal(0, 0.1)))
    comparison = pick(findings.primary)
    assert (comparison.verdict, comparison.would_help) == ("inconclusive", "more seeds")
    assert comparison.interval.detectable > comparison.interval.half_width
    assert findings.would_help == "more seeds"


@pytest.mark.parametrize("dead", [[1], [1, 2]])
def test_a_collapsed_control_gives_no_better(dead):
    findings = findings_of(simulate(grid(HEADS, (1, 2)), 4000, collapses=dead_classical(dead)))
    comparison = pick(findings.primary)
    assert comparison.interval.low > 0.01
    assert (comparison.verdict, comparison.collapsed_widths) == ("inconclusive", dead)
    assert "better" not in {c.verdict for c in findings.primary + findings.by_width + findings.parts}
    assert "collapsed" in said(findings, "caveats")
    widespread = findings.results.runs["collapsed"].mean() > 0.25
    assert ("Mend the training" in said(findings, "warnings")) == widespread


def test_heads_that_mostly_collapse_together_are_not_called_equivalent():
    findings = findings_of(simulate(grid(HEADS, (1, 2, 3, 4)), 4000, collapses=lambda run: run["seed"] > 0))
    assert {comparison.verdict for comparison in findings.primary} == {"not enough data"}
    assert "classical both collapsed in most runs" in said(findings, "reason")


@pytest.mark.parametrize(("gain", "named"), [(0.3, True), (-0.3, False)])
def test_a_linear_head_ahead_of_every_circuit_is_named(gain, named):
    findings = findings_of(simulate(grid(("linear", *HEADS)), 2000, gain=is_head("linear", gain)))
    assert ("it is `linear`" in said(findings, "best_model")) == named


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
    assert findings.results.axes == ["depth", "optimizer"]
    rows = [c.question.variant.setting | {"verdict": c.verdict} for c in findings.primary]
    assert len(rows) == 16
    assert all((row["verdict"] == "better") == (row["depth"] == 2) for row in rows)
    assert "worse" not in {row["verdict"] for row in rows}
    assert {(against(c.question), c.verdict) for c in findings.settings} == {
        ("depth 6", "better"),
        ("adamw", "worse"),
    }


def test_a_second_exact_simulator_is_the_same_experiment():
    study = simulate(grid(HEADS), 1000, gain=is_head("ry", 0.2))
    again = study.runs.filter(head="ry").with_columns(simulator=pl.lit("lightning.qubit"))
    once, twice = (
        Report(replace(study, runs=runs), ReportSettings()) for runs in (study.runs, study.runs.vstack(again))
    )
    assert twice.answer == "Yes."
    assert twice.verdicts.equals(once.verdicts)


def test_a_gain_is_traced_to_its_part_with_the_verdicts_own_interval():
    study = fair(
        grid([*FAIR_HEADS, "ry-frozen"]), 2000, gain=lambda r: 0.2 * (r["spec"].head in ("ry", "ry-frozen"))
    )
    findings = findings_of(study)
    assert {c.question.part for c in findings.parts if c.verdict == "better"} == {"twin", "separable"}
    assert all(comparison in findings.primary for comparison in findings.parts)


def test_a_derived_head_that_is_no_control_still_shows_its_part():
    findings = findings_of(simulate(grid([*HEADS, "ry-separable"]), 2000, gain=is_head("ry", 0.2)))
    assert pick(findings.parts, control="ry-separable").verdict == "better"


def test_a_users_circuit_meets_the_same_controls():
    mine = replace(MINE, head="mine")
    findings = findings_of(simulate(grid([*HEADS[:2], mine]), 1000, gain=is_head("mine", 0.2)))
    assert said(findings, "reason") == "`mine` beat every control on accuracy and loss."


def gains(**by_head):
    return lambda run: by_head.get(run["spec"].head, 0)


@pytest.mark.parametrize(
    ("svm", "verdict", "answer"),
    [(0.5, "worse", "In part."), (0.2, "inconclusive", "Yes."), (0.1, "better", "Yes.")],
)
def test_the_answer_is_never_yes_behind_the_best_baseline(svm, verdict, answer):
    findings = findings_of(fair(grid(FAIR_HEADS), 1000, gain=gains(ry=0.2, svm=svm)))
    assert [c.question.control for c in findings.primary[::2]] == ["ry-twin", "ry-separable", "svm"]
    assert (pick(findings.primary, control="svm").verdict, findings.conclusion.answer) == (verdict, answer)
    assert ("lost to the baseline `svm`" in said(findings, "reason")) == (verdict == "worse")


def test_the_baseline_is_chosen_on_validation_and_paired_by_seed():
    study = fair(grid(FAIR_HEADS), 1000, gain=gains(svm=0.5))
    flattered = study.runs.with_columns(pl.col("kept_accuracy") + (pl.col("head") == "trees"))
    findings = findings_of(replace(study, runs=flattered))
    means = dict(study.runs.group_by("head").agg(pl.col("test_accuracy").mean()).rows())
    assert pick(findings.primary, control="trees").difference == pytest.approx(means["ry"] - means["trees"])
    assert findings.best_model.variant.head == "trees"
    assert "svm" not in {comparison.question.control for comparison in findings.primary + findings.by_width}


@pytest.mark.parametrize(("stopped", "answer"), [(0, "Yes."), (1, "Yes."), (6, "Not shown.")])
def test_better_does_not_stand_on_a_control_that_has_not_converged(stopped, answer):
    runs = [
        run | {"converged": not is_head("ry-twin")(run) or run["seed"] >= stopped} for run in grid(FAIR_HEADS)
    ]
    findings = findings_of(fair(runs, 1000, gain=is_head("ry", 0.2)))
    assert findings.conclusion.answer == answer
    assert ("`ry-twin`" in said(findings, "state_of_training")) == bool(stopped)
    assert ("training.epochs" in said(findings, "next_step")) == (stopped == 6)


@pytest.mark.parametrize(("twin", "answer"), [(True, "Yes."), (False, "Perhaps.")])
def test_perhaps_is_only_for_a_study_without_a_twin(twin, answer):
    controls = ["classical"] + ["ry-rz-twin"] * twin
    study = fair(grid(["ry-rz", *controls]), 1000, gain=is_head("ry-rz", 0.2), controls={"ry-rz": controls})
    assert findings_of(study).conclusion.answer == answer


@pytest.mark.parametrize(("seeds", "named"), [(5, True), (2, False)])
def test_an_edge_that_tuning_keeps_choosing_is_named(seeds, named):
    edge = {"on_edge": "highest learning_rate"}
    runs = [run | edge if is_head("ry")(run) and run["seed"] < seeds else run for run in grid(FAIR_HEADS)]
    assert ("highest learning rate for `ry`" in said(findings_of(fair(runs)), "state_of_training")) == named


def test_the_gain_that_is_ruled_out_is_the_intervals_end_rounded_up():
    findings = findings_of(fair(grid(FAIR_HEADS), 200))
    bound = min(c.interval.high for c in findings.primary if c.metric == ACCURACY and c.question.part)
    stated = float(re.search(r"more than ([\d.]+) accuracy", said(findings, "gain"))[1])
    assert 100 * bound <= stated < 100 * bound + 0.1


def test_a_classical_control_serves_a_circuit_without_an_input_layer():
    heads = grid(["amplitude", "classical"], [7], input_layer=["trained", "none"])
    findings = findings_of(simulate(heads, controls={"amplitude": ["classical"]}))
    assert [len(comparison.pairs) for comparison in findings.primary] == [6] * 4


def test_each_backbone_has_its_verdicts_and_is_set_against_the_first():
    def gain(run):
        return (0.3 + is_head("ry", 0.3)(run)) * (run["backbone"] == "a")

    findings = findings_of(fair(grid(FAIR_HEADS, backbone=["b", "a"]), 1000, gain=gain))
    assert all(
        (c.verdict == "better") == (c.question.variant.setting["backbone"] == "a") for c in findings.primary
    )
    assert {(against(c.question), c.verdict) for c in findings.settings} == {("b", "better")}


def test_each_level_of_noise_judges_both_trainings_and_the_shots():
    report = Report(noisy(), ReportSettings(shots=[100]))
    asked = {"control": "ry-twin", "metric": "test_accuracy"}
    trained = report.verdicts.filter(pl.col("qubits").is_null(), **asked)
    assert trained.select("noise", "verdict").rows() == [(0, "better"), (0.01, "better"), (0.1, "better")]
    again = report.tables["evaluation-verdicts"].filter(**asked)
    assert set(again.select("noise", "trained_noise", "shots", "verdict").rows()) == {
        (0.01, 0, 0, "better"),
        (0.1, 0, 0, "worse"),
        *((level, level, 100, "better") for level in (0, 0.01, 0.1)),
    }
    assert len(report.runs) == len(noisy(10).runs)


def test_an_interval_that_spans_every_possible_gain_rules_out_nothing():
    findings = findings_of(fair(grid(FAIR_HEADS, seeds=2), 4))
    assert said(findings, "gain") == "The intervals are too wide to rule out a gain of any size."


def test_a_study_whose_circuits_were_all_left_out_is_no_negative_finding():
    note = "Left out at 12 qubits: ry needs more features."
    findings = findings_of(fair(grid(["svm"]), controls={"ry": ["ry-twin"]}, notes=["Left out ids.", note]))
    assert findings.conclusion.answer == "Not enough data."
    assert said(findings, "next_step").endswith(note)
