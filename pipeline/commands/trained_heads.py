"""`qtl predict`, `evaluate` and `export`: the commands that use one trained head."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from qtlbench.atomic import write_atomically
from qtlbench.errors import StudyError
from qtlbench.pipeline.options import StudyName, StudyOptions, with_options
from qtlbench.wording import counted

if TYPE_CHECKING:
    import numpy as np

    from qtlbench.pipeline.trained import Trained

SplitName = Literal["train", "validation", "test"]
Target = Annotated[
    Path | None, Option(metavar="FILE", help="Write to this new file, not to standard output.")
]
_WHICH = "Which head (the best on validation of those that match)"


@dataclass(frozen=True, kw_only=True)
class Choice:
    head: Annotated[str | None, Option(metavar="NAME", help="This head.", rich_help_panel=_WHICH)] = None
    seed: Annotated[int | None, Option(metavar="N", min=0, help="This seed.", rich_help_panel=_WHICH)] = None
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="This one of the study's backbones.", rich_help_panel=_WHICH)
    ] = None


@dataclass(frozen=True, kw_only=True)
class Examples:
    path: Annotated[
        Path | None,
        Argument(
            metavar="INPUT", help="A table, a file of lines or vectors, an image, or a folder of images."
        ),
    ] = None
    text: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A text; may be repeated. Give two for each pair.")
    ] = None
    split: Annotated[SplitName | None, Option(help="The study's own examples of this split.")] = None

    def check(self) -> None:
        if sum(map(bool, (self.path, self.text, self.split))) > 1:
            raise StudyError("Give one of INPUT, --text and --split.")
        if self.path and not self.path.exists():
            raise StudyError(f"There is no file or folder {self.path}. A text itself goes after --text.")

    def read(self, trained: Trained) -> tuple[list[str], np.ndarray]:
        """Ids and vectors; of the test split if nothing else is named."""
        if self.path or self.text:
            from qtlbench.featurize.unlabelled import encode_new

            return encode_new(trained.features, self.path, self.text or ())
        split = self.split or "test"
        return list(trained.features.ids(split)), trained.features.read(split)[0]

    def folds(self, trained: Trained) -> np.ndarray | None:
        """Of the test rows, if those are the examples."""
        tested = not (self.path or self.text) and self.split in (None, "test")
        return trained.features.test_folds() if tested else None


@with_options
def predict(
    study: StudyName, examples: Examples, choice: Choice, options: StudyOptions, to: Target = None
) -> None:
    """Label new texts, images or rows with a trained head, as CSV. With no input, label the test split."""
    examples.check()
    _check_target(to)
    trained = _find(study, options, choice)

    import polars as pl

    from qtlbench.analysis.report.formats import csv_text
    from qtlbench.console import say, waiting

    ids, vectors = examples.read(trained)
    if trained.features.folds > 1:
        own = examples.folds(trained) is not None
        say(
            "Each row is labelled by the model of its own fold." if own else "This is the first fold's model."
        )
    with waiting("Predicting"):
        probabilities, names = (
            trained.probabilities(vectors, examples.folds(trained)),
            trained.features.classes,
        )
    table = {"id": ids, "prediction": [names[index] for index in probabilities.argmax(axis=1)]}
    columns = {f"p({name})": column for name, column in zip(names, probabilities.T, strict=True)}
    _write(csv_text(pl.DataFrame(table | columns)), to)


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    shots: Annotated[int | None, Option(metavar="N", help="Estimate each output from this many shots.")] = (
        None
    )
    noise: Annotated[
        float | None, Option(metavar="P", help="Depolarising noise after each gate; by default as trained.")
    ] = None
    device: Annotated[
        str | None, Option(metavar="NAME", help="A PennyLane device; by default our own simulators.")
    ] = None
    shot_seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds the shots.")] = 0
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Only a fixed random subset of this many test examples.")
    ] = None


@with_options
def evaluate(study: StudyName, rehearsal: Rehearsal, choice: Choice, options: StudyOptions) -> None:
    """Score a trained head on the test split with finite shots or noise, as a rehearsal for hardware."""
    trained = _find(study, options, choice, needs_circuit=True)

    import numpy as np

    from qtlbench.analysis.report.formats import OPTIMISTIC
    from qtlbench.console import progress
    from qtlbench.heads.training.metrics import METRICS

    vectors, labels = trained.features.read("test")
    unseen = np.flatnonzero(trained.features.test_folds() == 0)  # by the first fold's model
    rows = np.sort(np.random.default_rng(0).permutation(unseen)[: rehearsal.limit])
    with progress("Evaluating", len(rows)) as advance:
        from qtlbench.heads.hardware import Conditions, compare

        conditions = Conditions(rehearsal.device, rehearsal.shots, rehearsal.noise, rehearsal.shot_seed)
        exact, found, error = compare(trained.head, vectors[rows], labels[rows], conditions, advance)
    of_fold = " of the first fold" if trained.features.folds > 1 else ""
    print(f"{len(rows):,} test examples{of_fold}; {conditions.describe(trained.head)}")
    words = [METRICS[name].word for name in exact._fields]
    lines = {"": words} | {
        name: ["-" if score is None else f"{score:.6f}" for score in scores]
        for name, scores in (("exact", exact), ("evaluated", found))
    }
    for name, cells in lines.items():
        print(
            f"{name:9}",
            *(cell.rjust(max(len(word), 8)) for cell, word in zip(cells, words, strict=True)),
            sep="  ",
        )
    print(f"Root mean square error of the outputs: {error:.6f}")
    if trained.features.optimistic:
        print(OPTIMISTIC)


@with_options
def export(
    study: StudyName,
    examples: Examples,
    choice: Choice,
    options: StudyOptions,
    example: Annotated[
        int, Option(metavar="N", min=0, help="The example's position in the input, from 0.")
    ] = 0,
    to: Target = None,
) -> None:
    """Write the trained circuit for one example as OpenQASM 2.0. With no input, the test split's."""
    examples.check()
    _check_target(to)
    trained = _find(study, options, choice, needs_circuit=True)

    _, vectors = examples.read(trained)
    if example >= len(vectors):
        raise StudyError(f"--example goes from 0 to {len(vectors) - 1} here, not {example}.")

    from qtlbench.console import waiting

    with waiting("Writing the circuit"):
        from qtlbench.heads.circuits.export import openqasm

        program = openqasm(trained.head, vectors[example])
    _write(program, to)


def _find(study: str, options: StudyOptions, choice: Choice, needs_circuit: bool = False) -> Trained:
    from qtlbench.console import say, waiting
    from qtlbench.pipeline.trained import find_trained

    with waiting("Loading the head"):
        trained = find_trained(study, options, choice.head, choice.seed, choice.backbone, needs_circuit)
    among = f", chosen on validation from {trained.rivals:,} runs" if trained.rivals > 1 else ""
    features = trained.features
    on = f" on {features.backbone.name}" if features.backbone.others else ""
    say(f"Using {trained.run.label}{on}{among}.")
    if trained.missing:
        say(f"The choice leaves out {counted(trained.missing, 'run')} that `qtl sweep` has yet to train.")
    if trained.stored["collapsed"]:
        say("This run collapsed: it predicts one class for every test example.", "yellow")
    return trained


def _check_target(to: Path | None) -> None:
    if to and to.exists():
        raise StudyError(f"{to} exists. Name another file with --to, or remove it.")
    if to and not to.parent.is_dir():
        raise StudyError(f"There is no folder {to.parent} for --to.")


def _write(text: str, to: Path | None) -> None:
    if to:
        write_atomically(to, text)
        print(f"Wrote {to}.")
    else:
        sys.stdout.write(text)
