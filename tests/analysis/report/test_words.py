from ..simulated import grid, simulate, words_of


def test_heads_that_share_a_setting_name_it_once():
    words = words_of(simulate(grid(("ry", "ry-rz", "reupload", "iqp"), [2], 2, depth=[1, 2]), 50))
    meant = [
        variant for variant in words.results.variants if variant.spec.depth == 1 or variant.head == "iqp"
    ]
    assert words.names(meant) == "`iqp` and all of `ry`, `ry-rz` and `reupload` (depth 1)"
