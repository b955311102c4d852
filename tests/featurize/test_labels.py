"""Spellings of one label make one class; where two readings are plausible, the user chooses."""

import pytest

from qtlbench.errors import FeatureError
from qtlbench.featurize.labels import no_labels, number_classes


def test_numbers_and_truth_values_are_one_class_however_written():
    classes = number_classes(["1", "1", "TRUE", "1.000e+00", "1,0", "0", "0", "false", "0.0"], (), ())
    assert classes.names == ["0", "1"]
    assert {label for label, n in classes.numbers.items() if n} == {"1", "TRUE", "1.000e+00", "1,0"}


def test_truth_values_keep_their_names_and_their_order_among_words():
    assert number_classes(["True", "False"], (), ()).names == ["False", "True"]
    assert number_classes(["true", "mixed", "false"], (), ()).names == ["false", "mixed", "true"]


def test_what_programs_write_for_no_value_is_no_class():
    assert no_labels(["cat", "dog", "nan", "#N/A", "#REF!", "?", "none"]) == {"", "nan", "#N/A", "#REF!", "?"}
    assert no_labels(["TRUE", "FALSE", "NA"]) == {"", "NA"}
    assert no_labels(["eng", "nan"], chosen=["eng", "nan"]) == {""}


@pytest.mark.parametrize("pair", [("1.1", "1.10"), ("01", "1"), ("A", "a"), ("AA", "Aa")])
def test_codes_that_may_differ_are_asked_about(pair):
    with pytest.raises(FeatureError, match=f"'{pair[0]}' and '{pair[1]}' may be one class or several"):
        number_classes([*pair, "2"], (), ())
    classes = number_classes([*pair, "2"], (), [*pair, "2"])
    assert (classes.names, classes.numbers) == ([*pair, "2"], {pair[0]: 0, pair[1]: 1, "2": 2})
    assert pair[1] not in number_classes([*pair, "2"], (), [pair[0], "2"]).numbers


@pytest.mark.parametrize("word", ["NA", "N/A", "null"])
def test_a_word_that_may_mean_no_label_is_asked_about(word):
    with pytest.raises(FeatureError, match=f"'{word}' may be a class"):
        number_classes(["spam", "ham", word], (), ())
    assert number_classes(["spam", "ham", word], (), ["ham", "spam"]).numbers == {"ham": 0, "spam": 1}


def test_more_classes_than_the_limit_are_refused():
    with pytest.raises(FeatureError, match="1,500 different labels"):
        number_classes([f"kind {n}" for n in range(1500)] * 3, (), ())
