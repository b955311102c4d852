import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import FeatureError
from qtlbench.featurize.examples import Corpus, Example
from qtlbench.featurize.settings import DataSettings
from qtlbench.featurize.splits import split_corpus


def partition(rows, published=False, **data):
    """Rows are (text, label) or (text, label, split)."""
    examples = [
        Example(str(n), (text,), label, split[0] if split else None, f"row {n}")
        for n, (text, label, *split) in enumerate(rows)
    ]
    return split_corpus(Corpus(examples, "text", published=published), DataSettings(source="x", **data))


def texts(result):
    return {split: sorted(row.example.content[0] for row in rows) for split, rows in result.rows.items()}


def block(label, count, *split):
    return [(f"{label} {n} {split}", label, *split) for n in range(count)]


UNEVEN = block("a", 300) + block("b", 100)


def test_carving_is_stratified():
    result = partition(UNEVEN)
    assert [result.counts(split) for split in result.rows] == [[195, 65], [45, 15], [60, 20]]


def test_draws_follow_the_seed_and_not_the_order_of_rows():
    options = {"balance": True, "limit": 100}
    assert texts(partition(UNEVEN, **options)) == texts(partition(UNEVEN[::-1], **options))
    assert texts(partition(UNEVEN, **options))["test"] != texts(partition(UNEVEN, seed=1, **options))["test"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.booleans(), st.sampled_from("ab"))), st.integers(0, 9))
def test_copies_stay_together_and_no_row_is_lost(copies, seed):
    rows = (
        block("a", 3) + block("b", 3) + [(f"COPY  {n}" if loud else f"copy {n}", y) for n, loud, y in copies]
    )
    found = texts(partition(rows, seed=seed))
    assert sorted(text for split in found.values() for text in split) == sorted(text for text, _ in rows)
    train, validation, test = ({" ".join(text.lower().split()) for text in split} for split in found.values())
    assert validation and test and not (train & validation or train & test or validation & test)


GIVEN = [row for split in ("train", "validation", "test") for y in "ab" for row in block(y, 8, split)]
SHARED = [*GIVEN, *(("twin", "a", split) for split in ("train", "validation", "test"))]


def test_a_shared_example_stays_only_in_the_test_split():
    result = partition(SHARED)
    assert ["twin" in split for split in texts(result).values()] == [False, False, True]
    assert "Dropped 1 row from train that a held-out split has too: row 48." in result.notes


def test_published_splits_are_kept_and_say_so():
    result = partition(SHARED, published=True)
    assert all("twin" in split for split in texts(result).values())
    assert "The publishers' splits are kept." in result.notes


@pytest.mark.parametrize("missing", ["validation", "test"])
def test_only_the_missing_split_is_carved_and_from_train(missing):
    found = texts(partition([row for row in GIVEN if row[2] != missing]))
    kept = "test" if missing == "validation" else "validation"
    assert found[kept] == texts(partition(GIVEN))[kept]
    assert all("train" in text for text in found[missing])


@pytest.mark.parametrize("hidden", ["", "-1"])
def test_dev_replaces_a_test_split_without_labels(hidden):
    found = texts(partition([(text, hidden if split == "test" else y, split) for text, y, split in GIVEN]))
    assert found["test"] == texts(partition(GIVEN))["validation"]


def test_balance_evens_every_split():
    result = partition(UNEVEN, balance=True)
    assert [result.counts(split) for split in result.rows] == [[65, 65], [15, 15], [20, 20]]


@pytest.mark.parametrize("limit", [9, 10, 57, 402, 5000])
def test_limit_is_exact_and_keeps_every_class_everywhere(limit):
    rows = UNEVEN + block("c", 3)
    result = partition(rows, limit=limit)
    assert sum(map(len, result.rows.values())) == min(limit, len(rows))
    assert all(min(result.counts(split)) > 0 for split in result.rows)
    assert set(texts(result)["test"]) <= set(texts(partition(rows))["test"])


def test_order_of_classes():
    rows = block("10", 4) + block("9.0", 4) + block("-1", 4)
    assert partition(rows).classes == ["-1", "9", "10"]
    assert partition(rows, classes=[10, 9]).classes == ["10", "9"]
    assert partition(block("NA", 4) + block("eu", 4)).classes == ["eu", "NA"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (block("a", 9) + block("b", 2), {}, "'b' .* too few different examples"),
        ([*GIVEN, ("new", "c", "test")], {}, r"'c' \(row 48\) has no example to train on"),
        ([row for row in GIVEN if row[2] != "train"], {}, "no training split"),
        ([row for row in GIVEN if row[1:] != ("b", "test")], {"balance": True}, "test split has no 'b'"),
        ([(y, y, split) for y in "ab" for split in ("train", "test")], {}, "train split is empty once"),
        ([(str(n), str(n)) for n in range(1500)], {}, "1,500 different labels"),
        (UNEVEN, {"classes": ["a", "c"]}, "names 'c', which no example has"),
    ],
)
def test_unusable_data_is_refused(rows, options, message):
    with pytest.raises(FeatureError, match=message):
        partition(rows, **options)
