"""A file as people save it gives the clean file's examples, or a message that names the place."""

import csv
import io
import json
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qtlbench.errors import FeatureError
from qtlbench.featurize.readers.formats import open_table
from qtlbench.featurize.readers.table import Format, Roles

TEXTS = ["A café, très bon", 'it is "fine"', "two\nlines", "£5; too much", "'tis the season", "a | b", "c\\d"]
ROWS = [("NA", "bad"), *((f"{TEXTS[n % 7]} {n}", ["bad", "good"][n // 2 % 2]) for n in range(23))]
HEADER = ("text", "label")
NAMED = {"text": "text", "label": "label"}


def as_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def examples(partition):
    rows = sorted(
        (row for rows in partition.rows.values() for row in rows), key=lambda row: int(row.example.id)
    )
    return [(*row.example.content, partition.classes[row.label]) for row in rows]


@pytest.fixture
def read(tmp_path, dealt_from):
    def write_and_read(content, name="data.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return dealt_from(tmp_path / name, **NAMED | settings)

    return write_and_read


CLEAN = as_csv([HEADER, *ROWS])
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "bars": as_csv([HEADER, *ROWS], delimiter="|"),
    "all quoted": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "single quotes": as_csv([HEADER, *ROWS], quotechar="'"),
    "backslashes": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaces after commas": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Reviews, spring\nby the shop\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "empty rows": as_csv([HEADER, (), *ROWS[:5], ("", ""), *ROWS[5:], ()]),
    "empty columns": as_csv([(*row, "", "") for row in [HEADER, *ROWS]]),
    "header twice": as_csv([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "header in capitals": as_csv([(" Text", "LABEL "), *ROWS]),
    "label spellings": as_csv([HEADER, ("NA", " BAD "), *ROWS[1:]]),
    "padding with nul": CLEAN.replace("NA,", "NA\0\0,"),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_messy_csv_gives_the_clean_rows(read, form):
    assert examples(read(SAME_AS_CLEAN[form])) == ROWS


@pytest.mark.parametrize("top", ["", "text;label\n", "Reviews\n\n", "Reviews;2024\ntext;label\n"])
def test_positions_work_with_or_without_a_header(read, top):
    assert examples(read(top + as_csv(ROWS, delimiter=";"), name="data", text=0, label=1)) == ROWS


def test_a_mistyped_first_label_does_not_make_its_row_the_header(read):
    with pytest.raises(FeatureError, match=r"'godo' \(data.csv line 2\)"):
        read(as_csv([HEADER, ("the very first review", "godo"), *ROWS]), text=0, label=1)


def test_other_formats_give_the_same_rows(read, tmp_path, dealt_from):
    objects = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    assert examples(read("\n\n".join(map(json.dumps, objects)), "data.jsonl")) == ROWS
    assert examples(read(json.dumps(objects, indent=2), "data.json")) == ROWS
    pl.DataFrame(objects).write_parquet(tmp_path / "data[1].parquet")
    assert examples(dealt_from(tmp_path / "data[1].parquet", **NAMED)) == ROWS


def test_workbook_with_a_title_and_other_sheets(tmp_path, dealt_from):
    def save(*data_sheets):
        with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
            book.add_worksheet("About").write(0, 0, "Collected in spring")
            for name in data_sheets:
                sheet = book.add_worksheet(name)
                for number, row in enumerate([("Reviews",), (), HEADER, *ROWS, ("no label",)], 1):
                    sheet.write_row(number, 0, row)
        return tmp_path / "data.xlsx"

    partition = dealt_from(save("2024"), **NAMED)
    assert examples(partition) == ROWS
    assert "Dropped 1 row without a label: data.xlsx row 29." in partition.notes
    with pytest.raises(FeatureError, match=r"data\.sheet to one of '2024', '2025'"):
        dealt_from(save("2024", "2025"), **NAMED)
    assert examples(dealt_from(tmp_path / "data.xlsx", sheet="2025", **NAMED)) == ROWS


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.text("ab ,;\t|\"'\\\né", min_size=1).map(lambda text: f"{text}z".strip()), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_well_formed_csv_is_read_exactly(tmp_path, texts, separator, quoting):
    path = tmp_path / "data.csv"
    path.write_text(as_csv([HEADER, *((text, "x") for text in texts)], delimiter=separator, quoting=quoting))
    assert open_table(path, Roles(("text",), "label"), Format()).cells("text", "text") == texts


def plain_rows(*texts):
    rows = [
        (text, ["bad", "good"][n % 2]) for n, text in enumerate([*texts, *map("row {}".format, range(10))])
    ]
    return rows, "label\ttext\n" + "".join(f"{label}\t{text}\n" for text, label in rows)


def test_stray_quotes_stay_in_the_text(read):
    rows, content = plain_rows('"Hello, he said', "fine", '"Wow" indeed', '"whole"')
    assert examples(read(content)) == rows


def test_stray_quotes_that_pair_up_are_not_merged_silently(read):
    rows, content = plain_rows('"Hello', "fine", 'a screen of 5"')
    with pytest.raises(FeatureError, match="lines 2 to 4 look like separate rows"):
        read(content)
    assert examples(read(content, quote="")) == rows


@pytest.mark.parametrize("columns", [NAMED, {"text": 0, "label": 1}])
@pytest.mark.parametrize("later", [5, 300])
def test_the_standard_reading_wins_where_it_fits(read, columns, later):
    texts = ["'Jaws'", "'Alien'", *map("film {}".format, range(later)), 'a 5" reel', "'Up' or 'Down'", "it's"]
    rows = [(text, "ab"[n % 2]) for n, text in enumerate(texts)]
    assert examples(read(as_csv([HEADER, *rows]), **columns)) == rows


def test_one_bad_byte_does_not_change_the_encoding(read):
    with pytest.raises(FeatureError, match=r"line 29 is not text in utf-8.*data\.encoding"):
        read(CLEAN.encode() + b"stray \x92 byte,bad\n")


def test_text_that_spills_from_the_last_column_is_joined(read):
    partition = read("label,text,,\nbad,one, two,three\n" + as_csv((b, a, "", "") for a, b in ROWS))
    assert examples(partition) == [("one, two,three", "bad"), *ROWS]
    assert any("spilt" in note and "line 2" in note for note in partition.notes)


def test_dropped_rows_are_reported_with_their_lines(read):
    rows = "".join(f"text {n},{n % 2}.0\n" for n in range(12))
    partition = read("text,label\n ,1\nno label,\nfrom R,NA\nwhole,1\n" + rows)
    assert partition.classes == ["0", "1"]
    assert "Dropped 1 row with an empty text: data.csv line 2." in partition.notes
    assert "Dropped 2 rows without a label: data.csv line 3, data.csv line 4." in partition.notes


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        ("", {}, "is empty"),
        ("text,label\n", {}, "has no rows"),
        (CLEAN, {"label": "lable"}, "Did you mean 'label'"),
        (CLEAN, {"label": None}, r"Set data\.label"),
        (CLEAN, {"label": 0}, "same column"),
        (CLEAN, {"text": 5}, "only the columns 0 to 1"),
        (CLEAN, {"encoding": "ascii"}, "is not text in ascii"),
        (as_csv(ROWS), {}, "If it has no header, give positions"),
        ("text,label,label\na,b,c\n", {}, "2 columns named 'label'"),
        (CLEAN + 'an "open, quote,bad\n', {}, "line 29 has more cells"),
        (CLEAN + '"never closed,bad\nnext,good\n', {}, "line 29: a cell opens with"),
        (CLEAN + "a typo,godo\n", {}, r"'godo' \(data.csv line 29\)"),
        (CLEAN.replace("good", "Bad"), {}, "only one class"),
        ("text,label,fold\na,x,train\nb,y,tset\n", {"split": "fold"}, "line 3: the split is 'tset'"),
        ('{"text": "a", "label": 1}\n{"text": ', {"name": "a.jsonl"}, "line 2 is not valid JSON"),
        ('{"text": ["a"], "label": 1}', {"name": "a.jsonl"}, "must be one value"),
        (CLEAN, {"name": "a.parquet"}, "not Parquet"),
        (CLEAN, {"name": "a.xlsx"}, "not a workbook"),
        (CLEAN, {"name": "a.csv.gz"}, "Unpack it"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_files_name_the_cause(read, content, changes, message):
    with pytest.raises(FeatureError, match=message):
        read(content, **changes)


def test_a_file_for_each_split(tmp_path, dealt_from):
    for name, rows in {"my_train.csv": ROWS[:12], "Dev.csv": ROWS[12:18], "test.csv": ROWS[18:]}.items():
        (tmp_path / name).write_text(as_csv([HEADER, *rows]))
    partition = dealt_from(tmp_path, **NAMED)
    assert [row.example.content[0] for row in partition.rows["validation"]] == [
        text for text, _ in ROWS[12:18]
    ]
    assert [len(rows) for rows in partition.rows.values()] == [12, 6, 6]
    (tmp_path / "test.csv").write_text("text,label\n")
    with pytest.raises(FeatureError, match="test split is empty"):
        dealt_from(tmp_path, **NAMED)


def write_files(folder, files):
    for name, rows in files.items():
        (folder / name).write_text(as_csv(rows))
    return folder


@pytest.mark.parametrize("other", ["test_predictions.csv", "train - Copy.csv", "train (2).csv", "train2.csv"])
def test_files_of_one_split_that_are_not_shards_are_asked_about(tmp_path, dealt_from, other):
    files = {"train.csv": [HEADER, *ROWS[:16]], "test.csv": [HEADER, *ROWS[16:]], other: [HEADER, *ROWS]}
    with pytest.raises(FeatureError, match=f"Which is the t.* split.*{re.escape(other)}"):
        dealt_from(write_files(tmp_path, files), **NAMED)


def test_numbered_shards_are_one_split(tmp_path, dealt_from):
    shards = {f"train-0000{n}-of-00002.csv": [HEADER, *ROWS[8 * n : 8 * n + 8]] for n in range(2)}
    partition = dealt_from(write_files(tmp_path, shards | {"test.csv": [HEADER, *ROWS[16:]]}), **NAMED)
    assert (len(partition.rows["test"]), sum(map(len, partition.rows.values()))) == (8, 24)


def test_a_test_file_is_unlabelled_only_if_no_column_could_be_its_labels(tmp_path, dealt_from):
    write_files(tmp_path, {"train.csv": [HEADER, *ROWS[:16]], "test.csv": [("text", "labels"), *ROWS[16:]]})
    with pytest.raises(FeatureError, match=r"test\.csv has no column 'label'.* but has 'labels'"):
        dealt_from(tmp_path, **NAMED)
    write_files(tmp_path, {"test.csv": [("id", "text"), *enumerate(text for text, _ in ROWS[16:])]})
    assert "The test split has no labels, so its 8 rows are left out." in dealt_from(tmp_path, **NAMED).notes


@pytest.mark.parametrize(("other", "eval_is"), [("test", "validation"), ("dev", "test")])
def test_eval_is_the_held_out_split_that_has_no_other_name(read, other, eval_is):
    rows = [(*row, ["train", "eval", other][n // 8]) for n, row in enumerate(ROWS)]
    partition = read(as_csv([(*HEADER, "split"), *rows]), split="split")
    assert [int(row.example.id) for row in partition.rows[eval_is]] == list(range(9, 17))


def test_lambeqs_lines(read):
    rows = [(f"cook, or {n} men; prepare sauce .", str(n % 2)) for n in range(12)]
    lines = "".join(f"{label}  {text}\n" for text, label in rows)
    assert examples(read(lines, "mc_data.txt", text=1, label=0)) == rows


def test_an_npz_may_hold_objects_that_are_not_used(tmp_path, dealt_from):
    objects = np.array([{"a": 1}] * 30)
    np.savez(tmp_path / "a.npz", features=np.eye(30), label=np.arange(30) % 2, about=objects)
    assert sum(map(len, dealt_from(tmp_path / "a.npz", vectors=True).rows.values())) == 30
    with pytest.raises(FeatureError, match=r"'about' .* Python objects"):
        dealt_from(tmp_path / "a.npz", vectors=True, label="about")


def test_pairs_and_a_split_column(read):
    folds = ["train", "Train", "VAL", "test"]
    partition = read(
        as_csv(
            [("a", "b", "label", "fold"), *((f"a{n}", f"b{n}", n // 4 % 2, folds[n % 4]) for n in range(16))]
        ),
        text=["b", 0],
        split="fold",
    )
    assert [row.example.content for row in partition.rows["test"]] == [
        (f"b{n}", f"a{n}") for n in (3, 7, 11, 15)
    ]


@pytest.mark.parametrize(
    ("name", "text", "label", "rows"),
    [("SMSSpamCollection", 1, 0, 5574), ("spam.csv", "v2", "v1", 5572), ("spam.csv", 1, 0, 5572)],
)
def test_the_sms_files_give_their_counts(public_data, dealt_from, name, text, label, rows):
    found = examples(dealt_from(public_data / "sms" / name, text=text, label=label))
    assert (len(found), sum(label == "spam" for _, label in found)) == (rows, 747)
    assert any("PO Box 5249, MK17 92H" in text for text, _ in found)  # spilt in spam.csv
    assert any("£900" in text for text, _ in found)
