"""Training and validation scores, epoch by epoch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from qtlbench.analysis.report.figures.style import Cast, Plot, key, panels, spread_out
from qtlbench.analysis.report.formats import scale, titled
from qtlbench.analysis.statistics.results import Variant
from qtlbench.analysis.statistics.summaries import mean_curve
from qtlbench.heads.training.metrics import ACCURACY, LOSS

FEWEST_WIDTHS = 4  # for a figure with a line for each


def plots(cast: Cast) -> Iterator[Plot]:
    variants = [variant for variant in cast.variants if not variant.spec.is_baseline]
    for metric in (LOSS, ACCURACY) if variants else ():
        keys = cast.keys(variant.head for variant in variants)
        figure, grid = panels(["training", "validation"], 1.3, "epoch", titled(metric), keys)
        for axes, split in zip(grid, ("train", "validation"), strict=True):
            for variant in variants:
                curve = mean_curve(variant.runs, f"{split}_{metric.name}")
                _draw(axes, scale(metric) * curve, **cast.line(variant.head))
        yield cast.plot(f"curves-{metric.name}", "training", figure, "curves", metric, cast.lead)
    if wide := [variant for variant in variants if len(variant.widths) >= FEWEST_WIDTHS]:
        yield _by_width(cast, wide)


def _draw(axes: Axes, curve: np.ndarray, **style: Any) -> None:
    axes.plot(np.arange(1, len(curve) + 1), curve, **style, markevery=[len(curve) - 1])
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _by_width(cast: Cast, variants: list[Variant]) -> Plot:
    widths = sorted({qubits for variant in variants for qubits in variant.widths})
    darkness = dict(zip(widths, np.linspace(0.3, 1, len(widths)), strict=True))
    keys = [key(f"width {qubits}", color=str(1 - darkness[qubits])) for qubits in spread_out(widths, 3)]
    titles = [variant.head for variant in variants]
    figure, grid = panels(titles, 1.0, "epoch", "training loss", keys, columns=min(len(variants), 2))
    for axes, variant in zip(grid, variants, strict=True):
        colour = np.array(to_rgb(cast.line(variant.head)["color"]))
        for (qubits,), runs in variant.runs.group_by("qubits", maintain_order=True):
            shade = 1 - darkness[qubits] * (1 - colour)
            _draw(axes, mean_curve(runs, "train_loss"), color=shade, linewidth=0.8)
    return cast.plot("curves-by-width", "training", figure, "curves_by_width", cast.lead)
