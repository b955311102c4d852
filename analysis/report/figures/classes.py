"""ROC curves, and a confusion matrix."""

from collections.abc import Iterator

import numpy as np

from qtlbench.analysis.report.figures.style import (
    CHARACTER,
    GREY,
    WIDTH,
    Cast,
    Plot,
    panels,
    shortened,
)
from qtlbench.analysis.statistics.classes import FALSE_POSITIVE_RATES, mean_roc, row_shares

MOST_LABELLED = 12  # classes


def plots(cast: Cast) -> Iterator[Plot]:
    heads = {variant.head for variant in cast.variants}
    curves = {
        c.variant.head: mean_roc(cast.results, c) for c in cast.findings.chosen if c.variant.head in heads
    }
    if drawn := {head: curve for head, curve in curves.items() if curve is not None}:
        figure, (axes,) = panels([""], 2.4, "false-positive rate", "true-positive rate", cast.keys(drawn))
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
        for head, curve in drawn.items():
            axes.plot([0, *FALSE_POSITIVE_RATES], [0, *curve], **cast.line(head), markevery=[60], linewidth=1)
        yield cast.plot("roc", "classes", figure, "roc")
    yield _confusion(cast)


def _confusion(cast: Cast) -> Plot:
    classes, counts = cast.results.given.classes, cast.findings.confusions[cast.lead.variant.head]
    labelled, shares = len(classes) <= MOST_LABELLED, np.nan_to_num(row_shares(counts))
    # Where the names do not fit under the columns, numbers stand for them there.
    names = [shortened(name, 14) for name in classes]
    fit = CHARACTER * max(map(len, names)) <= min(0.85, 2.3 / len(classes))
    short = names if fit else [f"({place})" for place in range(len(classes))]
    names = names if fit else [f"{name} {number}" for name, number in zip(names, short, strict=True)]
    left = 0.42 + CHARACTER * (max(map(len, names)) if labelled else 3)
    side = min(WIDTH - left - 0.15, 0.85 * len(classes))
    figure, (axes,) = panels([""], side, "predicted class", "true class", margins=(left, WIDTH - left - side))
    edges = np.arange(len(classes) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.5, rasterized=not labelled)
    axes.invert_yaxis()
    if labelled:
        room = side / len(classes) / CHARACTER
        axes.set_yticks(range(len(classes)), names)
        axes.set_xticks(range(len(classes)), short)
        for true, predicted in np.argwhere(counts > 0.5):
            count = f"{counts[true, predicted]:.0f}"
            axes.text(predicted, true, count, ha="center", va="center", size=8 if len(count) <= room else 6)
    return cast.plot("confusion", "classes", figure, "confusion", cast.lead)
