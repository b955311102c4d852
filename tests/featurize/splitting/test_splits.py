import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import FeatureError
from qtlbench.featurize.cache.layout import TEST
from qtlbench.featurize.examples import Corpus, Example
from qtlbench.featurize.settings import SPLITS, SplitSettings
from qtlbench.featurize.splitting.splits import split_corpus


def partition(rows, published=False, **data):
    """Rows are (text, label) or (text, label, split)."""
    examples = [
        Example(str(n), (text,), label, split[0] if split else None, f"row {n}")
        for n, (text, label, *split) in enumerate(rows)
    ]
    return split_corpus(Corpus(examples, "text", published=published), SplitSettings(**data))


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
        ([(str(n), str(n)) for n in range(1500)], {}, "1,500 different values .* a measurement"),
        (UNEVEN, {"classes": ["a", "c"]}, "names 'c', which no example has"),
    ],
)
def test_unusable_data_is_refused(rows, options, message):
    with pytest.raises(FeatureError, match=message):
        partition(rows, **options)


def test_a_test_split_of_placeholders_is_refused():
    rows = [(text, "a" if split == "test" else label, split) for text, label, split in GIVEN]
    for folds in (None, 3):
        with pytest.raises(FeatureError, match=r"test split .* holds only one class, 'a'"):
            partition(rows, folds=folds)


@pytest.mark.parametrize(
    "test", [[("x", "a")], [("x", "a"), ("y", "b"), ("z", "b")], [("x", "a"), ("y", "b")] * 50]
)
def test_a_test_split_too_small_to_score_is_refused(test):
    with pytest.raises(FeatureError, match=r"test split has .* too few to score"):
        partition(block("a", 9, "train") + block("b", 9, "train") + [(*row, "test") for row in test])


def sizes(result):
    return [sum(result.counts(split)) for split in SPLITS]


def test_copies_too_many_for_a_split_stay_in_training():
    result = partition(block("a", 50) + block("b", 50) + [("this", "a"), ("that", "b")] * 450)
    assert sizes(result) == pytest.approx([965, 15, 20], abs=1)
    assert "the 450 copies of row 100, the 450 copies of row 101" in result.notes[-1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("size", [10, 30, 45, 90])
def test_splits_have_their_size_under_heavy_copying(size, seed):
    copies = [(f"copy {n}", "ab"[n % 2]) for n in range(900 // size)] * size
    assert sizes(partition(block("a", 50) + block("b", 50) + copies, seed=seed)) == pytest.approx(
        [650, 150, 200], rel=0.26
    )


def visits(patients):
    """Each patient is the labels of their visits. Every third visit has the same text."""
    rows = [(f"patient {number}", label) for number, labels in enumerate(patients) for label in labels]
    return [
        Example(str(n), (str(n % 3 and n),), label, None, f"row {n}", group)
        for n, (group, label) in enumerate(rows)
    ]


def roles_by_id(result):
    roles = result.layout().roles.T.tolist()
    return {row.example.id: role for row, role in zip(result.every_row(), roles, strict=True)}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.text("ab", min_size=1, max_size=12), max_size=30),
    st.sampled_from([None, 2, 5]),
    st.integers(0, 9),
)
def test_a_group_is_never_parted_and_no_row_is_tested_twice(patients, folds, seed):
    examples, design = visits(["ab"] * 10 + patients), SplitSettings(folds=folds, seed=seed)
    result = split_corpus(Corpus(examples, "text"), design)
    layout, labels = result.layout(), np.array([row.label for row in result.every_row()])
    assert (len(labels), len(set(layout.groups))) == (len(examples), 10 + len(patients))
    for roles in layout.roles:
        assert len(set(zip(layout.groups, roles, strict=True))) == 10 + len(patients)
        assert len(set(zip(labels, roles, strict=True))) == 6
    tested = (layout.roles == TEST).sum(axis=0)
    assert tested.max() == 1
    if folds:
        assert (np.bincount(layout.groups)[layout.groups][tested == 0] > len(labels) / folds).all()
    assert roles_by_id(result) == roles_by_id(split_corpus(Corpus(examples[::-1], "text"), design))


def test_groups_are_stratified_and_follow_the_seed():
    generator = np.random.default_rng(0)
    patients = [generator.choice(["a", "b"], size, p=[0.9, 0.1]) for size in generator.integers(1, 9, 300)]
    first, second = (
        split_corpus(Corpus(visits(patients), "text"), SplitSettings(seed=seed)) for seed in (0, 1)
    )
    counts = np.array([first.counts(split) for split in SPLITS])
    np.testing.assert_allclose(counts, np.outer([0.65, 0.15, 0.2], counts.sum(axis=0)), atol=3)
    assert len(set(texts(first)["test"]) & set(texts(second)["test"])) < 0.4 * counts[2].sum()


def test_a_group_in_the_given_test_split_leaves_training():
    examples = [e._replace(split="test" if int(e.id) < 15 else "train") for e in visits(["abab"] * 12)]
    result = split_corpus(Corpus(examples, "text"), SplitSettings())
    assert "Dropped 1 row from train whose group a held-out split has too: row 15." in result.notes


def test_folds_are_stratified_and_carve_their_own_validation():
    result = partition([(*row, "test" if n % 4 else "train") for n, row in enumerate(UNEVEN)], folds=5)
    labels = np.array([row.label for row in result.every_row()])
    for roles in result.roles:
        assert [np.bincount(labels[roles == role]).tolist() for role in range(3)] == [
            [204, 68],
            [36, 12],
            [60, 20],
        ]


def test_limit_and_balance_come_before_the_folds():
    assert partition(UNEVEN, folds=4, balance=True, limit=120).counts("test") == [60, 60]


def test_a_class_too_rare_for_the_folds_is_refused():
    with pytest.raises(
        FeatureError, match=r"'c' .* each of 5 folds\. Its 8 rows count as 4 .* lower data\.folds"
    ):
        partition(UNEVEN + block("c", 4) * 2, folds=5)
