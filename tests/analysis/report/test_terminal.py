"""The tables that the terminal shows."""

from pathlib import Path

from qtlbench.analysis.report.terminal import print_summary

from ..simulated import FAIR_HEADS, fair, grid, words_of


def printed(capsys, **axes):
    def gain(run):
        return 3.0 * (run["spec"].input_layer == "trained")

    print_summary(words_of(fair(grid(FAIR_HEADS, **axes), gain=gain)), Path("index.html"))
    return " ".join(capsys.readouterr().out.partition("Next step")[2].split())


def test_a_table_of_one_setting_names_it_once_and_says_that_there_are_others(capsys, monkeypatch):
    monkeypatch.setattr("qtlbench.analysis.statistics.findings.MOST_IN_HEADLINE", 1)
    text = printed(capsys, input_layer=["trained", "pca"])
    assert text.count("input layer trained") == 2  # once for each table
    assert "The page has the others." in text


def test_rows_of_several_settings_each_name_theirs(capsys):
    text = printed(capsys, input_layer=["trained", "pca"])
    assert "ry, input layer pca" in text and "ry, input layer trained" in text
    assert "The page has the others." not in text
