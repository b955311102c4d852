"""Loading a study: a preset or a TOML file, checked in full before any work."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qtlbench.analysis.settings import ReportSettings
from qtlbench.errors import StudyError, unknown
from qtlbench.featurize.cache.manifest import FeatureSet, find_features
from qtlbench.featurize.settings import BackboneSettings, DataSettings, read_backbones
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.sections.circuits import read_circuits
from qtlbench.pipeline.sections.grid import read_grid, read_protocols
from qtlbench.pipeline.sections.overrides import Document, read_overrides, sections_of
from qtlbench.sweeps.adoption import adopt_older_runs
from qtlbench.sweeps.grid import Cells
from qtlbench.sweeps.running.launch import StudyId
from qtlbench.sweeps.sweep import Sweep
from qtlbench.validation import read_toml, validated

PRESETS = Path(__file__).parent / "presets"
_USUAL_DIMENSION = 768  # of a backbone that does not state its own


@dataclass(frozen=True)
class Study:
    name: str
    typed: str  # as the command line gave it
    origin: str
    options: StudyOptions
    out: Path  # absolute
    data: DataSettings
    backbones: tuple[BackboneSettings, ...]
    circuits: Mapping[str, CircuitSource]  # the user's own
    cells: Cells
    controls: Mapping[str, Sequence[str]]  # of each circuit that is judged
    training: TrainingSettings  # at the first value of each axis
    report: ReportSettings
    document: Document  # every section, with the options applied
    features: Sequence[FeatureSet] = field(default=(), compare=False)  # given, in place of those in `out`

    @property
    def id(self) -> StudyId:
        return StudyId(self.origin, self.options.name)

    @property
    def remarks(self) -> list[str]:
        """On the user's circuits that the grid passes over, unless the command line narrowed it."""
        used = {cell.spec.base for cell in self.cells}
        unused = [] if self.options.heads else [name for name in self.circuits if name not in used]
        return [f"Your circuit {name} is not among grid.heads, so it is not trained." for name in unused]

    def sweeps(self) -> list[Sweep]:
        """For each backbone: its features, runs and store. Raises FeaturesMissing before `qtl features`."""
        made = self.features or [find_features(self.data, backbone, self.out) for backbone in self.backbones]
        sweeps = [self._sweep_on(features) for features in made]
        for sweep in sweeps:
            adopt_older_runs(sweep)
        return sweeps

    def foreseen_sweeps(self, coming: Sequence[FeatureSet] = ()) -> list[Sweep]:
        """For planning before the backbones have run. Unless told the features to come, it reads the data."""
        given, sweeps = {features.backbone.name: features for features in coming}, []
        for backbone in self.backbones:
            if (features := given.get(backbone.name)) is None:
                from qtlbench.featurize.extract import prepare

                features = prepare(self.data, backbone, self.out, self.options.sources).features
            sweeps.append(self._sweep_on(replace(features, dimension=features.dimension or _USUAL_DIMENSION)))
        return sweeps

    def _sweep_on(self, features: FeatureSet) -> Sweep:
        name = f"{self.name} ({features.backbone.name})" if len(self.backbones) > 1 else self.name
        return Sweep.of(name, self.cells, features, self.out)


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.toml"), key=lambda path: path.stem)}


def load_studies(names: Sequence[str], options: StudyOptions) -> list[Study]:
    studies = [load_study(name, options) for name in dict.fromkeys(names)]
    if len({study.name for study in studies}) < len(studies):
        cure = "Give --name with one study at a time." if options.name else "Rename one of the files."
        raise StudyError(f"These studies would share one report's folder. {cure}")
    return studies


def load_study(
    typed: str, options: StudyOptions, circuits: Mapping[str, CircuitSource] | None = None
) -> Study:
    path = _locate(typed)
    study = make_study(read_toml(path), path.stem, options, path.parent, circuits, typed=typed)
    return replace(study, origin=typed if typed in presets() else str(path.resolve()))


def make_study(
    sections: Document,
    name: str,
    options: StudyOptions,
    base: Path,
    circuits: Mapping[str, CircuitSource] | None = None,
    features: Sequence[FeatureSet] = (),
    typed: str | None = None,
) -> Study:
    """From the sections of a study file, whose paths are taken from the folder `base`.

    `circuits` join those of [circuits]. `features`, one for each backbone, stand for those in `options.out`.
    """
    typed, overrides = typed or name, read_overrides(options)
    document = sections_of(sections, overrides, typed)
    where = f"{typed}{' with these options' if overrides else ''}:"
    # A path on the command line is taken from here; one in the file, from the file's folder.
    data_base, model_base = (
        Path.cwd() if key in overrides else base for key in (("data", "source"), ("backbone", "model"))
    )
    data = validated(DataSettings, document["data"], f"{where} [data]")
    backbones = read_backbones(document["backbone"], model_base, f"{where} [backbone]")
    circuits = {**read_circuits(document["circuits"], base, where), **(circuits or {})}
    cells, controls = read_grid(document, circuits, where)
    return Study(
        name=_checked_name(name if options.name is None else options.name),
        typed=typed,
        origin=typed,
        options=options,
        out=options.folder,
        data=data.resolved(data_base),
        backbones=backbones,
        circuits=circuits,
        cells=cells,
        controls=controls,
        training=read_protocols(document, where)[0],
        report=validated(ReportSettings, document["report"], f"{where} [report]"),
        document=document,
        features=features,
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
