"""Draws the figures of results.md and prints its table, from the reports' files that are kept beside it."""

from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

HERE = Path(__file__).parent
DATA = {
    "mrpc": "MRPC",
    "sst2": "SST-2",
    "ants-bees": "ants and bees",
    "breastmnist": "BreastMNIST",
    "pima": "Pima",
    "german-credit": "German credit",
}
RIVALS = {"twin": "its twin", "separable": "its separable form", "baseline": "the best baseline"}
COLOURS = {"better": "#009E73", "equivalent": "#0072B2", "inconclusive": "#999999", "worse": "#D55E00"}
CURVES = {
    "ry": "C0-",
    "ry-twin": "C0--",
    "ry-separable": "C0:",
    "reupload": "C1-",
    "qcnn": "C4-",
    "zz-real-amplitudes": "C3-",
    "svm": "k-.",
}
plt.rcParams |= {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 150}


def primary(study: str) -> pl.DataFrame:
    """The verdicts over all widths."""
    verdicts = pl.read_csv(HERE / study / "verdicts.csv", infer_schema_length=None)
    rival = pl.col("control").str.extract("-(twin|separable)$").fill_null(pl.col("role"))
    return verdicts.filter(pl.col("qubits").is_null()).with_columns(rival=rival)


def draw_survey(survey: dict[str, pl.DataFrame]) -> None:
    figure, panels = plt.subplots(len(survey), 3, figsize=(9, 11), sharex=True, layout="constrained")
    for row, (title, verdicts) in zip(panels, survey.items(), strict=True):
        circuits = verdicts["head"].unique(maintain_order=True).to_list()
        for axes, rival in zip(row, RIVALS, strict=True):
            axes.axvspan(-1, 1, color="#e4e9ee")
            for found in verdicts.filter(metric="test_accuracy", rival=rival).iter_rows(named=True):
                trained, colour = found["input_layer"] == "trained", COLOURS[found["verdict"]]
                height = circuits.index(found["head"]) + (-0.2 if trained else 0.2)
                axes.plot([100 * found["low"], 100 * found["high"]], [height] * 2, color=colour, lw=1)
                axes.plot(
                    100 * found["difference"], height, "o", ms=3.5, mec=colour, mfc=colour if trained else "w"
                )
            axes.axvline(0, color="k", lw=0.5)
            axes.set_yticks(range(len(circuits)), circuits * (axes is row[0]), size=7.5)
            axes.set(ylim=(len(circuits) - 0.4, -0.6))
        row[0].set_ylabel(title, weight="bold")
    for top, bottom, rival in zip(panels[0], panels[-1], RIVALS.values(), strict=True):
        top.set_title(f"circuit minus {rival}")
        bottom.set_xlabel("points of test accuracy")
    keys = [plt.Line2D([], [], color=colour, label=verdict) for verdict, colour in COLOURS.items()]
    keys += [
        plt.Line2D([], [], ls="", marker="o", mec="k", mfc=face, label=label)
        for face, label in (("k", "trained input layer"), ("w", "PCA"))
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(HERE / "survey.png")


def draw_curves() -> None:
    figure, panels = plt.subplots(2, 2, figsize=(9, 6), sharey="row", layout="constrained")
    for row, name in zip(panels, ("sst2", "breastmnist"), strict=True):
        runs = pl.read_parquet(HERE / f"curves-{name}" / "runs.parquet")
        for axes, layer in zip(row, ("trained", "pca"), strict=True):
            for head, style in CURVES.items():
                own = runs.filter((pl.col("input_layer") == layer) | (pl.col("qubits") == 0), head=head)
                means = own.group_by("train_size").agg(100 * pl.mean("test_accuracy")).sort("train_size")
                axes.plot(*means, style, label=head, marker="o", ms=3, lw=1.2)
            axes.set(xscale="log", title=f"{DATA[name]}, input layer {layer}", xlabel="training rows")
            axes.set_xticks(means["train_size"], means["train_size"])
            axes.minorticks_off()
        row[0].set_ylabel("test accuracy, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.savefig(HERE / "curves.png")


def counts(verdicts: pl.DataFrame) -> list[str]:
    return [
        " / ".join(str(len(verdicts.filter(rival=rival, verdict=verdict))) for verdict in COLOURS)
        for rival in RIVALS
    ]


survey = {title: primary(f"survey-{name}") for name, title in DATA.items()}
draw_survey(survey)
draw_curves()
for title, verdicts in (survey | {"all six": pl.concat(survey.values(), how="diagonal_relaxed")}).items():
    print("|", " | ".join([title, *counts(verdicts)]), "|")
