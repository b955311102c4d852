"""A study that names no features is kept from the leaks that `qtl new` would see."""

import pandas as pd
import pytest

from qtlbench.errors import FeatureError
from qtlbench.featurize.readers.memory import read_memory
from qtlbench.featurize.settings import DataSettings

VISITS = pd.DataFrame(
    {
        "Patient ID": [f"P{n // 2}" for n in range(80)],
        "dose": [n + 0.5 for n in range(80)],
        "smoker": [n % 3 == 0 for n in range(80)],
        "code": [n // 2 % 2 for n in range(80)],
        "outcome": [["sick", "well"][n // 2 % 2] for n in range(80)],
    }
)


@pytest.fixture
def in_memory(tmp_path):
    def read(frame, groups=None, **keys):
        return read_memory(frame, frame["outcome"], DataSettings(source="X", **keys), True, tmp_path, groups)

    return read


@pytest.fixture
def in_file(tmp_path, dealt_from):
    def read(label="outcome", **keys):
        VISITS.to_csv(tmp_path / "visits.csv", index=False)
        return dealt_from(tmp_path / "visits.csv", True, label=label, **keys)

    return read


def test_a_column_that_restates_the_label_is_left_out_unless_named(in_memory, in_file):
    corpus = in_memory(VISITS)
    assert [column.name for column in corpus.columns] == ["dose", "smoker"]
    assert "'code' (restates the label), 'outcome' (restates the label)" in corpus.notes[0]
    assert "'code' (restates the label)" in in_file().notes[0]
    assert [column.name for column in in_memory(VISITS, features=["dose", "code"]).columns] == [
        "dose",
        "code",
    ]


def test_an_id_that_repeats_keeps_its_rows_in_one_split(in_file):
    partition = in_file()
    patients = [{int(row.example.content[0]) // 2 for row in rows} for rows in partition.rows.values()]
    assert sum(map(len, patients)) == 40
    assert "'Patient ID' repeats, so it is taken as the group" in partition.notes[1]


def test_the_study_may_choose_other_groups_or_none(in_memory):
    by_row = in_memory(VISITS, features="*")
    assert {example.group for example in by_row.examples} == {""}
    assert [column.name for column in by_row.columns] == ["dose", "smoker"]
    assert {example.group for example in in_memory(VISITS, ["a", "b"] * 40).examples} == {"a", "b"}


def test_rows_that_lack_the_id_stand_alone(in_memory):
    gappy = VISITS.assign(**{"Patient ID": [None, None, *VISITS["Patient ID"][2:]]})
    groups = {example.group for example in in_memory(gappy).examples}
    assert len(groups) == 41
    assert "" not in groups


def test_a_measurement_is_no_label(in_file):
    with pytest.raises(FeatureError, match=r"80 different values in 80 rows .* is a measurement"):
        in_file(label="dose")
