"""Loading a study: a preset or a TOML file, checked in full before any work."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from qtlbench.analysis.settings import ReportSettings
from qtlbench.errors import StudyError, unknown
from qtlbench.featurize.cache.manifest import FeatureSet, find_features
from qtlbench.featurize.settings import BackboneSettings, DataSettings
from qtlbench.heads.catalogue import HEADS
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.simulators.resolve import check_name
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.pipeline.circuit_sections import read_circuits
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.overrides import Document, head_names, read_overrides, sections_of
from qtlbench.sweeps.axes import GridBlock, as_list
from qtlbench.sweeps.grid import Cells, expand
from qtlbench.sweeps.launch import StudyId
from qtlbench.sweeps.sweep import Sweep
from qtlbench.validation import read_toml, validated

PRESETS = Path(__file__).parent / "presets"
_USUAL_DIMENSION = 768  # of a backbone that does not state its own
_TRAINING_AXES = ("learning_rate", "optimizer")


@dataclass(frozen=True)
class Study:
    name: str
    typed: str  # as the command line gave it
    origin: str
    options: StudyOptions
    out: Path  # absolute
    data: DataSettings
    backbone: BackboneSettings
    cells: Cells
    report: ReportSettings
    document: Document  # the file's sections, with the options applied

    @property
    def id(self) -> StudyId:
        return StudyId(self.origin, self.options.name)

    def sweep(self) -> Sweep:
        """Its features, its runs and their store. Raises FeaturesMissing before `qtl features`."""
        return Sweep.of(self.name, self.cells, find_features(self.data, self.backbone, self.out), self.out)

    def foreseen_sweep(self, features: FeatureSet | None = None) -> Sweep:
        """For planning before the backbone has run. Unless told the features to come, it reads the data."""
        if features is None:
            from qtlbench.featurize.extract import prepare

            features = prepare(self.data, self.backbone, self.out, self.options.sources).features
        sized = replace(features, dimension=features.dimension or _USUAL_DIMENSION)
        return Sweep.of(self.name, self.cells, sized, self.out)


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.toml"), key=lambda path: path.stem)}


def load_studies(names: Sequence[str], options: StudyOptions) -> list[Study]:
    studies = [load_study(name, options) for name in dict.fromkeys(names)]
    if len({study.name for study in studies}) < len(studies):
        cure = "Give --name with one study at a time." if options.name else "Rename one of the files."
        raise StudyError(f"These studies would share one report's folder. {cure}")
    return studies


def load_study(typed: str, options: StudyOptions) -> Study:
    path = _locate(typed)
    overrides = read_overrides(options)
    document = sections_of(read_toml(path), overrides, typed)
    where = f"{typed}{' with these options' if overrides else ''}:"
    # A path on the command line is taken from here; one in the file, from the file's folder.
    data_base, model_base = (
        Path.cwd() if key in overrides else path.parent for key in (("data", "source"), ("backbone", "model"))
    )
    data = validated(DataSettings, document["data"], f"{where} [data]")
    backbone = validated(BackboneSettings, document["backbone"], f"{where} [backbone]")
    return Study(
        name=_checked_name(path.stem if options.name is None else options.name),
        typed=typed,
        origin=typed if typed in presets() else str(path.resolve()),
        options=options,
        out=options.folder,
        data=data.resolved(data_base),
        backbone=backbone.resolved(model_base),
        cells=_cells(document, path.parent, where),
        report=validated(ReportSettings, document["report"], f"{where} [report]"),
        document={title: section for title, section in document.items() if section and section != [{}]},
    )


def _locate(typed: str) -> Path:
    if typed in presets():
        return presets()[typed]
    path = Path(typed).expanduser()
    if path.is_file() and path.suffix.lower() == ".toml":
        return path.absolute()
    if path.exists():
        command = shlex.join(["qtl", "new", typed])
        raise StudyError(f"{typed} is not a .toml study file. If it is your data, `{command}` writes one.")
    if path.suffix or len(path.parts) > 1:
        raise StudyError(f"There is no study file {typed}.")
    raise StudyError(unknown("study", typed, [*presets(), *(file.name for file in Path().glob("*.toml"))]))


def _checked_name(name: str) -> str:
    if name.strip() in ("", ".", "..") or "/" in name or not name.isprintable():
        raise StudyError(f"{name!r} cannot name a report's folder. Give a --name without slashes.")
    return name


def _cells(document: Document, base: Path, where: str) -> Cells:
    circuits = read_circuits(document["circuits"], base, where)
    blocks = []
    for values in document["grid"]:
        heads = head_names(values.get("heads", [*GridBlock().heads, *circuits]))
        for head in heads:
            if head not in HEADS and head not in circuits:
                raise StudyError(f"{where} {unknown('head', head, [*HEADS, *circuits])}")
        blocks.append(validated(GridBlock, values | {"heads": heads}, f"{where} [grid]"))
    for block in blocks:
        check_name(block.simulator)
    cells = expand(blocks, _protocols(document["training"], f"{where} [training]"), circuits)
    for spec in dict.fromkeys(cell.spec for cell in cells):
        if not spec.why_impossible(features=1):
            choose_simulator(spec)  # refuses a circuit that its simulator cannot hold
    return cells


def _protocols(training: Document, where: str) -> list[TrainingSettings]:
    axes = {key: training[key] for key in _TRAINING_AXES if key in training}
    choices = [
        (as_list(value.lower() if isinstance(value, str) else value) or [value]) for value in axes.values()
    ]
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*choices))
    return [validated(TrainingSettings, training | chosen, where) for chosen in combinations]
