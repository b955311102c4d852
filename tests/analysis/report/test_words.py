from qtlbench.analysis.report.words import templates

from ..simulated import grid, simulate, words_of


def test_heads_that_share_a_setting_name_it_once():
    words = words_of(simulate(grid(("ry", "ry-rz", "reupload", "iqp"), [2], 2, depth=[1, 2]), 50))
    meant = [
        variant for variant in words.results.variants if variant.spec.depth == 1 or variant.head == "iqp"
    ]
    assert words.names(meant) == "`iqp` and all of `ry`, `ry-rz` and `reupload` (depth 1)"


def test_a_sentence_that_opens_with_names_gets_a_capital_and_leaves_the_names_alone():
    opening = templates.from_string("{{ names | sentence_case }}")
    assert opening.render(names="both `Mine` and `ry` (depth 1)") == "Both `Mine` and `ry` (depth 1)"
    assert opening.render(names="`ry`") == "`ry`"
