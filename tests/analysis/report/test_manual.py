"""docs/report.md says what the code does."""

import tomllib
from types import SimpleNamespace

import pytest
from manual import blocks, page
from scipy import stats

from qtlbench.analysis.report import Report
from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics import conclusion
from qtlbench.errors import StudyError
from qtlbench.heads.catalogue import DERIVED
from qtlbench.validation import validated

from ..simulated import noisy, words_of

MANUAL = page("report.md")


def test_every_setting_is_shown_and_the_margins_are_the_defaults():
    shown = tomllib.loads(*blocks("report.md", "toml"))["report"]
    assert set(shown) == set(ReportSettings.model_fields)
    assert ReportSettings(**shown) == ReportSettings(
        metrics="accuracy, loss", shots="100 1000", published="mrpc"
    )


def test_a_metric_is_read_as_people_type_it_or_refused_with_the_nearest():
    assert ReportSettings(metrics=["AUROC", "Balanced accuracy"]).metrics == ("auroc", "balanced_accuracy")
    with pytest.raises(StudyError, match="Did you mean 'auroc'"):
        validated(ReportSettings, {"metrics": ["auc"]}, "[report]")


def test_the_example_runs_and_every_file_is_described(folder, tmp_path, monkeypatch):
    (tmp_path / "data" / "reports").mkdir(parents=True)
    (tmp_path / "data" / "reports" / "demo").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks("report.md", "python"), names)
    assert len(names["primary"]) == 6
    written = [path.name + "/" * path.is_dir() for path in folder.glob("[!.]*")]
    written += [f"{name}.csv" for name in Report(noisy(40), ReportSettings()).tables]
    assert [name for name in written if f"`{name}`" not in MANUAL] == []


def test_the_answers_the_parts_and_the_multipliers(awkward):
    for answer in ("YES", "IN_PART", "PERHAPS", "NO", "NOT_SHOWN", "NO_ANSWER"):
        assert f"| {getattr(conclusion, answer).rstrip('.')} |" in MANUAL
    words = words_of(awkward)
    for kind in DERIVED:
        assert f"| `{kind}` | {words.say('notes.part', SimpleNamespace(part=kind))} |" in MANUAL
    two, three, six, ten = stats.t.isf(0.05 / 16 / 2, [1, 2, 5, 9])
    assert (
        f"{two:.0f} with two seeds, {three:.0f} with three, {six:.1f} with six and {ten:.1f} with ten"
        in MANUAL
    )
