"""A table of measurements gives the same numbers from every format and in every spelling."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qtlbench.errors import FeatureError
from qtlbench.featurize.readers.memory import read_memory
from qtlbench.featurize.readers.sources import read_source
from qtlbench.featurize.settings import DataSettings

SITES = ("Köln", "New York", "Oslo")
FRAME = pl.DataFrame(
    {
        "age": [None if n == 3 else 20 + 7 * n % 31 for n in range(24)],
        "dose": [1234.5 * (n - 5) / 4 for n in range(24)],
        "site": [None if n == 4 else SITES[n % 3] for n in range(24)],
        "smoker": [n % 5 == 0 for n in range(24)],
        "label": ["sick", "well"] * 12,
    }
)
EXPECTED = np.array(
    [(age, dose, site and SITES.index(site), smoker) for age, dose, site, smoker, _ in FRAME.rows()],
    np.float32,
)
CSV = FRAME.write_csv()
ARFF = (
    "% visits\n@relation visits\n@attribute age numeric\n@attribute dose real\n"
    "@attribute site {Köln,'New York',Oslo}\n@attribute smoker {false,true}\n@attribute label {sick,well}\n"
    "@data\n" + FRAME.write_csv(include_header=False, null_value="?").replace("New York", "'New York'")
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content=None, name="data.csv", **keys):
        if content is not None:
            (tmp_path / name).write_text(content)
        return read_source(DataSettings(source=str(tmp_path / name), **keys), True, None, tmp_path)

    return write_and_read


def matrix(corpus):
    return np.stack([example.content for example in corpus.examples])


def check(corpus):
    assert matrix(corpus).tobytes() == EXPECTED.tobytes()  # a row's bytes decide its split
    assert [column.categories for column in corpus.columns] == [None, None, SITES, None]
    assert (corpus.inputs, [example.label for example in corpus.examples]) == (
        "table",
        FRAME["label"].to_list(),
    )


def with_doses(spell, **options):
    return FRAME.with_columns(dose=pl.Series([spell(dose) for dose in FRAME["dose"]])).write_csv(**options)


FORMS = {
    "clean.csv": CSV,
    "from R.csv": FRAME.write_csv(null_value="NA", quote_style="non_numeric").replace("true", "TRUE"),
    "question marks.tsv": FRAME.write_csv(null_value="?", separator="\t"),
    "yes and no.csv": CSV.replace("true", "Yes").replace("false", "no"),
    "decimal commas.csv": FRAME.write_csv(separator=";", decimal_comma=True),
    "thousands.csv": with_doses("{:,}".format),
    "german.csv": with_doses(lambda x: f"{x:_.3f}".replace(".", ",").replace("_", "."), separator=";"),
    "french.csv": with_doses(
        lambda x: f"{x:_}".replace(".", ",").replace("_", "\u202f").replace("-", "\u2212")
    ),
    "title and total.csv": f"Visits\n\n{CSV}Total,9,,,\n",
    "ids.csv": FRAME.with_columns(
        PatientID=pl.int_range(24) // 2, name=pl.format("case_{}", pl.int_range(24))
    )
    .with_columns(seen=pl.date(2024, 1, pl.int_range(24) % 3 + 1), nothing=None)
    .with_row_index("")
    .write_csv(),
    "lines.jsonl": FRAME.write_ndjson(),
    "list.json": json.dumps(FRAME.to_dicts(), indent=1),
    "weka.arff": ARFF + "% no label\n1,2,Oslo,true,?\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_text_formats(read, name):
    corpus = read(FORMS[name], name)
    corpus.examples = [example for example in corpus.examples if example.label]
    check(corpus)


def test_binary_formats(read, tmp_path):
    FRAME.write_parquet(tmp_path / "a.parquet")
    FRAME.write_excel(tmp_path / "a.xlsx")
    arrays = FRAME.with_columns(pl.col("site").fill_null("")).to_dict()
    np.savez(
        tmp_path / "a.npz",
        **{k: np.array(v.to_list()) if v.dtype == pl.String else v for k, v in arrays.items()},
    )
    for name in ("a.parquet", "a.xlsx", "a.npz"):
        check(read(name=name))


@pytest.mark.parametrize("header", [True, False])
def test_positions_with_or_without_a_header(read, header):
    check(read(FRAME.write_csv(include_header=header), label=4))


@pytest.mark.parametrize("header", ["400,402,404,Class", "0,1,2,3", ",a,b,c"])
def test_headings_that_look_like_data(read, header):
    corpus = read(header + "".join(f"\n{n}.5,{n % 7},{n % 3},{n % 2}" for n in range(20)), label=3)
    assert matrix(corpus).tolist() == [[n + 0.5, n % 7, n % 3] for n in range(20)]


def test_files_of_splits_share_their_categories_whatever_the_order_of_columns(read, tmp_path):
    (tmp_path / "set").mkdir()
    FRAME[:22].write_csv(tmp_path / "set/train.csv")
    FRAME[22:, ::-1].write_csv(tmp_path / "set/test.csv")
    corpus = read(name="set")
    corpus.examples.sort(key=lambda example: example.split == "test")
    check(corpus)


def test_patterns_groups_and_codes(read):
    corpus = read(CSV, features=["s*", "age"], group="smoker", categorical="age")
    assert [column.name for column in corpus.columns] == ["site", "age"]
    assert corpus.columns[1].categories[:2] == ("20", "21")
    assert [example.group for example in corpus.examples[:2]] == ["true", "false"]


def test_a_few_codes_that_mix_numbers_and_words_are_categories(read):
    corpus = read(
        "doors,label\n" + "".join(f"{['2', '3', '4', '5more'][n % 4]},{n % 3}\n" for n in range(40))
    )
    assert corpus.columns[0].categories == ("2", "3", "4", "5more")


def test_numbers_among_many_different_words_are_no_measurements(read):
    rows = (f"{'PC ' * (n % 4 == 0)}{n * 7919},{n % 9},{n % 2}\n" for n in range(80))
    assert [column.name for column in read("ticket,age,label\n" + "".join(rows)).columns] == ["age"]


def test_an_ambiguous_comma_needs_the_key_or_another_column(read):
    rows = [f"{n + 1},{n}25;{n % 2}" for n in range(9)]
    with pytest.raises(
        FeatureError, match=r"line 2, column 'x': '1,025' may be 1025 or 1\.025.*data\.decimal"
    ):
        read("\n".join(["x;label", *rows]))
    assert matrix(read(decimal="."))[0] == 1025
    assert matrix(read(decimal=","))[0] == np.float32(1.025)
    assert matrix(read("\n".join(["x;label;z", *(f"{row};0,5" for row in rows)])))[0, 0] == np.float32(1.025)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CSV.replace("308.625", "high"), {}, "line 6, column 'dose': '-high' is not a number"),
        (CSV.replace("\n27,", "\nold,"), {}, "line 3, column 'age': 'old' is not a number"),
        (with_doses("{:.0f}kg".format), {}, "line 2, column 'dose': '-1543kg' is not a number"),
        (with_doses("{} mg".format), {}, "line 2, column 'dose': '-1543.125 mg' is not a number"),
        (CSV.replace("-308.625", "1e99"), {}, "line 6, column 'dose': 1e99 is infinite or too large"),
        (CSV.replace("-308.625", "-308,625"), {}, "line 6 does not have the table's 5 cells"),
        (CSV.replace("-308.625,", ""), {}, "line 6 does not have the table's 5 cells"),
        (CSV, {"features": ["age", "label"]}, "both name 'label'"),
        (CSV, {"features": ["marker *"]}, r"no column 'marker \*'"),
        (CSV, {"group": "site"}, "line 6 has no 'site'"),
        (FORMS["ids.csv"], {"features": ["age", "seen"]}, "'seen' .* holds dates"),
        ('{"a": 1, "label": [0, 1]}', {"name": "a.jsonl"}, "Multi-label"),
        (ARFF + "{0 1}\n", {"name": "a.arff"}, "sparse ARFF"),
        ("", {"name": "scan.nii.gz"}, "Volumes"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_tables_name_the_cause(read, content, keys, message):
    with pytest.raises(FeatureError, match=message):
        read(content, **keys)


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.none() | st.floats(width=32, allow_infinity=False), min_size=2), st.booleans())
def test_any_numbers_are_read_exactly(read, numbers, comma):
    frame = pl.DataFrame({"x": [*numbers, 0.5], "label": "a"})
    corpus = read(frame.write_csv(separator=";", decimal_comma=comma), features=["x"], label="label")
    np.testing.assert_array_equal(matrix(corpus)[:, 0], frame["x"].to_numpy().astype(np.float32))


def in_memory(examples, labels, vectors=True, folder=None, **more):
    return read_memory(examples, labels, DataSettings(source="X"), vectors, folder, **more)


def test_frames_in_memory_are_the_file(read):
    pandas = FRAME.to_pandas().astype({"site": "category", "age": "Int64"})
    check(in_memory(FRAME, "label"))
    check(in_memory(pandas.drop(columns="label"), pandas["label"]))
    check(in_memory([row[:4] for row in FRAME.rows()], FRAME["label"]))
    corpus = in_memory(FRAME[:20], "label", groups=range(20), test=(FRAME[20:], "label", [20] * 4))
    check(corpus)
    assert [(e.id, e.split, e.group) for e in corpus.examples[19:21]] == [
        ("train:20", "train", "19"),
        ("test:1", "test", "20"),
    ]


def test_arrays_in_memory_are_the_file(read, vectors_npz):
    stored, arrays = read(name=vectors_npz.name), np.load(vectors_npz)
    for form in (np.asarray, np.ndarray.tolist, lambda x: torch.tensor(x, requires_grad=True)):
        corpus = in_memory(form(arrays["features"]), torch.tensor(arrays["label"]))
        assert (corpus.inputs, matrix(corpus).tobytes()) == ("vector", matrix(stored).tobytes())
        assert [(e.id, e.label) for e in corpus.examples] == [(e.id, e.label) for e in stored.examples]
    assert matrix(in_memory(EXPECTED, FRAME["label"])).tobytes() == EXPECTED.tobytes()


def test_texts_and_images_in_memory(tmp_path, save_pictures):
    assert in_memory(pd.Series([" a", "b"]), [0, 1], False).examples[0].content == ("a",)
    assert in_memory([("a", "b"), ("c", "d")], [0, 1], False).inputs == "pair"
    paths = sorted(save_pictures(tmp_path, "cat").rglob("*.png"))
    assert [e.content for e in in_memory(list(map(str, paths)), list("abab"), False).examples] == paths
    pixels = in_memory(np.zeros((2, 3, 8, 8), np.uint8), [0, 1], False, tmp_path)
    assert (pixels.inputs, pixels.examples[0].content.read_bytes()[:2]) == ("image", b"P6")


@pytest.mark.parametrize(
    ("examples", "labels", "more", "message"),
    [
        (np.eye(3), [0, 1], {}, "X has 3 rows, and its y has 2"),
        (np.eye(3), np.eye(3), {}, "Multi-label"),
        ([[1, 2], [3]], [0, 1], {}, "differ in length"),
        (["a text", "another"], [0, 1], {}, "need a backbone"),
        (np.eye(3), [0, 1, 1], {"vectors": False}, "A backbone reads texts"),
        (np.eye(2), [0, 1], {"groups": [1, 2], "test": (np.eye(2), [0, 1])}, "groups for both"),
    ],
)
def test_bad_data_in_memory(examples, labels, more, message):
    with pytest.raises(FeatureError, match=message):
        in_memory(examples, labels, **more)
