"""docs/report.md says what the code does."""

import tomllib

from manual import blocks, page
from scipy import stats

from qtlbench.analysis.report.datafiles import write_data_files
from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics.contrasts import PARTS

from ..simulated import findings_of, full_grid, simulate

MANUAL = page("report.md")


def test_the_settings_shown_are_the_defaults():
    assert ReportSettings(**tomllib.loads(*blocks("report.md", "toml"))["report"]) == ReportSettings(
        published="mrpc"
    )


def test_the_example_runs_and_every_file_is_described(tmp_path, monkeypatch):
    folder = tmp_path / "data" / "reports" / "demo"
    folder.mkdir(parents=True)
    write_data_files(findings_of(simulate(full_grid(), examples=40), published="mrpc"), folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks("report.md", "python"), names)
    assert len(names["primary"]) == 8
    assert all(f"`{path.name}`" in MANUAL for path in folder.iterdir())


def test_the_parts_and_the_multipliers():
    assert all(f"| {part} | `{head}` | `{without}` |" in MANUAL for (head, without), part in PARTS.items())
    two, three, six, ten = stats.t.isf(0.05 / 16 / 2, [1, 2, 5, 9])
    assert (
        f"{two:.0f} with two seeds, {three:.0f} with three, {six:.1f} with six and {ten:.1f} with ten"
        in MANUAL
    )
