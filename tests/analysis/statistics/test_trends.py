from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from qtlbench.analysis.report.formats import detail
from qtlbench.analysis.settings import Published
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.published import PAPERS, load_published
from qtlbench.analysis.statistics.trends import ALL_RUNS, INTACT, NARROW
from qtlbench.heads.training.metrics import ACCURACY, LOSS

from ..simulated import findings_of, full_grid, grid, is_head, simulate, words_of

HEADS = ("classical", "encoding-only", "ry")


def fits_of(findings, head, metric):
    return {fit.subset: fit for fit in findings.fits if (fit.variant.head, fit.metric) == (head, metric)}


def test_fits_equal_scipys_on_every_subset():
    study = simulate(full_grid(), collapses=lambda run: run["spec"].qubits == 1 and run["seed"] < 3)
    fits = fits_of(findings_of(study), "classical", LOSS)
    subsets = {ALL_RUNS: True, INTACT: ~pl.col("collapsed"), NARROW: pl.col("qubits") <= 18}
    for subset, keep in subsets.items():
        runs = study.runs.filter(keep, head="classical")
        expected = stats.linregress(runs["qubits"], runs["test_loss"])
        assert fits[subset].line == pytest.approx((*expected[:2], expected.stderr, expected.pvalue))
        assert fits[subset].interval.value == pytest.approx(expected.slope)


def test_the_thesiss_means_give_its_line():
    figures = [row for row in load_published("mrpc").figures if row["head"] == "encoding-only"]
    losses = {row["qubits"]: row["loss"] for row in figures if row["qubits"]}
    study = simulate(grid(["encoding-only"], losses, seeds=1))
    runs = study.runs.with_columns(test_loss=pl.col("qubits").replace_strict(losses))
    findings = findings_of(replace(study, runs=runs), published="mrpc")
    fit = fits_of(findings, "encoding-only", LOSS)[ALL_RUNS]
    assert fit.line.slope == pytest.approx(-9.3e-5, abs=2e-6)
    assert fit.line.intercept == pytest.approx(0.6558, abs=5e-5)
    assert fit.trend == "not enough data"
    assert findings.published.line(fit.variant, LOSS) == pytest.approx(fit.line)


def test_a_slope_that_only_these_seeds_share_is_no_trend():
    tilts = [0.02, 0.03, -0.015, 0.025, -0.005, 0.01]
    study = simulate(
        grid(["ry"], range(1, 19)), gain=lambda run: tilts[run["seed"]] * (run["spec"].qubits - 9)
    )
    fit = fits_of(findings_of(study), "ry", LOSS)[ALL_RUNS]
    assert fit.line.p_value < 0.001
    assert fit.trend == "not established"


def test_a_planted_crossover_is_found():
    def gain(run):
        return 0.02 * (run["spec"].qubits - 7) * (run["spec"].head == "ry")

    findings = findings_of(simulate(grid(HEADS, range(1, 13)), 2000, gain=gain))
    assert fits_of(findings, "ry", ACCURACY)[ALL_RUNS].trend == "rises"
    assert len(findings.crossovers) == 4
    for crossover in findings.crossovers:
        assert 5 < crossover.low < 7 < crossover.high < 9
        assert crossover.finding == "ahead above it"


def crossings(widths, gain, examples=2000, **settings):
    findings = findings_of(simulate(grid(HEADS, widths), examples, gain=gain), **settings)
    return [crossover.qubits for crossover in findings.crossovers if crossover.metric == ACCURACY]


def passing_at(width):
    return lambda run: is_head("ry", 0.03 * (run["spec"].qubits - width))(run)


def test_a_crossover_takes_four_widths():
    assert crossings((2, 12), passing_at(7)) == crossings((2, 7, 12), passing_at(7)) == [None, None]
    assert crossings((2, 5, 9, 12), passing_at(7)) == pytest.approx([7, 7], abs=1)


def test_no_crossover_is_stated_beside_verdicts_of_equivalence():
    assert crossings((2, 5, 9, 12), passing_at(7), accuracy_margin=0.2) == [None, None]


def test_no_crossover_is_extrapolated_to_an_accuracy_above_one():
    assert crossings((2, 4, 6, 8), passing_at(13)) == pytest.approx([13, 13], abs=2)
    findings = findings_of(simulate(grid(HEADS, (2, 4, 6, 8)), 2000, gain=passing_at(13)))
    rising = findings.results.table.with_columns(pl.col("test_accuracy") + 0.035 * pl.col("qubits"))
    crossovers = Findings(replace(findings.results, table=rising)).crossovers
    assert {c.finding for c in crossovers if c.metric == ACCURACY} == {"none supported"}


def test_collapsed_runs_make_no_crossover_and_their_trend_is_flagged():
    def dead(run):
        return run["spec"].head == "classical" and run["spec"].qubits == 1

    said = words_of(simulate(grid(HEADS, range(1, 7)), 2000, collapses=dead)).say
    assert said("remarks.crossovers").startswith("The data support no crossover")
    assert "`classical`, but this is not shown without the collapsed runs" in said("remarks.slopes")


def test_wide_points_are_set_against_the_narrow_line():
    study = simulate(
        grid(["ry"], (2, 10, 18, 110)), 2000, gain=lambda run: 0.005 * min(run["spec"].qubits, 18)
    )
    findings = findings_of(study)
    line = fits_of(findings, "ry", ACCURACY)[NARROW].line
    point = findings.extrapolations[0]
    assert point.predicted == pytest.approx(line.intercept + 110 * line.slope)
    assert point.measured == pytest.approx(study.runs.filter(qubits=110)["test_accuracy"].mean())
    assert point.interval.value == pytest.approx(point.measured - point.predicted)
    assert point.interval.high < 0


def test_every_published_table_can_be_named_and_read():
    assert set(PAPERS) == set(Published.__args__)
    for name in PAPERS:
        accuracies = np.array([row["accuracy"] for row in load_published(name).figures])
        assert np.all((accuracies >= 0.5) & (accuracies < 1))


def test_published_figures_stand_only_beside_the_same_setting():
    findings = findings_of(
        simulate(grid(["ry"], [4], 2, depth=[2, 6], optimizer=["adamw", "fadam"])), published="mrpc-fadam"
    )
    matches = findings.published.match_cells(findings.cells)
    assert [(detail(match.ours.variant), match.theirs["accuracy"]) for match in matches] == [
        ("depth 6, adamw", 0.621),
        ("depth 6, fadam", 0.604),
    ]
