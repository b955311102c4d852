"""The study file's [data] and [backbone] sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, field_validator, model_validator

from qtlbench.errors import StudyError
from qtlbench.validation import table, validated

SPLITS = ("train", "validation", "test")
BUILT_IN = (
    *("digits", "ants-bees", "ants-bees-mari", "breastmnist"),
    *("mrpc", "imdb", "cola", "sst2"),
    *("pima", "german-credit", "planted"),
)
HUB_PREFIX = "hf:"
MOST_FOLDS = 20

Column = Annotated[StrictInt, Field(ge=0)] | str  # a position from 0, or a name
Pooling = Literal["pooler", "cls", "mean"]


class SplitSettings(BaseModel):
    """Which of the labelled examples to use, and how to split them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    classes: tuple[str, ...] = ()  # keep only these, in this order
    balance: bool = False
    limit: int | None = Field(default=None, ge=6)  # rows in all splits together
    seed: int = Field(default=0, ge=0)
    # Of the training rows, when the split is missing.
    validation_fraction: float = Field(default=0.15, gt=0, lt=1)
    test_fraction: float = Field(default=0.2, gt=0, lt=1)
    folds: int | None = Field(default=None, ge=2, le=MOST_FOLDS)  # in place of one test split

    @field_validator("classes", mode="before")
    @classmethod
    def _as_names(cls, value: Any) -> Any:
        return [str(name) for name in value] if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.folds and self.test_fraction != SplitSettings.model_fields["test_fraction"].default:
            raise ValueError("with folds every example is tested once, so leave out test_fraction")
        if not self.folds and self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("validation_fraction and test_fraction together must leave rows to train on")
        return self


class DataSettings(SplitSettings):
    """Where the labelled examples are, and how to read them."""

    source: str = Field(min_length=1)
    text: tuple[Column, ...] = Field(default=(), max_length=2)
    label: Column | None = None
    split: Column | None = None
    group: Column | None = None  # for a folder of files, a regular expression on each one's path
    features: Column | tuple[Column, ...] = "features"  # columns or patterns, when the backbone is "none"
    categorical: tuple[Column, ...] = ()  # columns whose numbers are codes
    image: str | None = None  # a Hub data set's column of images

    # How to read a file, for when it does not speak for itself.
    header: bool | None = None
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    quote: str | None = Field(default=None, max_length=1)  # "": quotes are ordinary characters
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    # Of a Hub data set.
    config: str | None = None
    revision: str | None = None

    @field_validator("text", "categorical", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @property
    def feature_columns(self) -> tuple[Column, ...]:
        """What `features` names. Empty where it is not given."""
        if "features" not in self.model_fields_set:
            return ()
        return self.features if isinstance(self.features, tuple) else (self.features,)

    @property
    def name(self) -> str:
        """As reports give it."""
        return self.path.name if self.path else self.source

    @property
    def path(self) -> Path | None:
        """The source, when it is the user's own file or folder."""
        return None if self.source in BUILT_IN or self.source.startswith(HUB_PREFIX) else Path(self.source)

    def resolved(self, base: Path) -> Self:
        """A copy whose local path is absolute, taken from the folder `base`."""
        if self.path is None:
            return self
        return self.model_copy(update={"source": str((base / self.path.expanduser()).resolve())})


class BackboneSettings(BaseModel):
    """The frozen network that turns an example into a vector."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(min_length=1)  # a Hub id, a local folder, "resnet18" or "none"
    pooling: Pooling | None = None  # by default a sentence-transformers model's own, or else the mean
    revision: str | None = None  # of a Hub model: a branch, tag or commit
    prefix: str | None = None  # put before each text, such as E5's "query: "
    max_length: int | None = Field(default=None, ge=8)  # tokens; by default the model's own length
    image_size: int | None = Field(default=None, ge=32, le=1024)

    @property
    def name(self) -> str:
        """As reports give it."""
        return self.path.name if self.path else self.model

    @property
    def crop(self) -> int | None:
        """The side of resnet18's input. Other models bring their own preprocessing."""
        return (self.image_size or 224) if self.model == "resnet18" else None

    @property
    def others(self) -> tuple[BackboneSettings, ...]:
        """The backbones that share its split."""
        return ()

    @property
    def path(self) -> Path | None:
        """The model, when it is a local folder."""
        return Path(self.model) if Path(self.model).is_absolute() or self.model.startswith(".") else None

    def resolved(self, base: Path) -> Self:
        """A copy whose local folder is absolute, taken from the folder `base`."""
        folder = base / Path(self.model).expanduser()
        local = self.path is not None or self.model.startswith("~") or (folder / "config.json").is_file()
        if self.model in ("none", "resnet18") or not local:
            return self
        return self.model_copy(update={"model": str(folder.resolve())})


class ListedBackbone(BackboneSettings):
    """One of a study's several backbones."""

    beside: tuple[BackboneSettings, ...]

    @property
    def others(self) -> tuple[BackboneSettings, ...]:
        return self.beside


def read_backbones(section: Any, base: Path, where: str) -> tuple[BackboneSettings, ...]:
    """One for each model of a [backbone] section. Any other key has one value for all, or one for each."""
    values = table(section, where, BackboneSettings.model_fields)
    lists = {key: value for key, value in values.items() if isinstance(value, list | tuple)}
    count = len(lists.get("model", [None]))
    if count == 0:
        raise StudyError(f"{where} model should not be empty.")
    for key, value in lists.items():
        if len(value) != count:
            raise StudyError(f"{where} {key} must be one value, or a list of one for each model.")
    chosen = [values | {key: value[number] for key, value in lists.items()} for number in range(count)]
    if "resnet18" in lists.get("model", ()) and "image_size" not in lists:  # the others bring their own
        chosen = [one if one["model"] == "resnet18" else one | {"image_size": None} for one in chosen]
    each = [validated(BackboneSettings, one, where).resolved(base) for one in chosen]
    if count == 1:
        return (each[0],)
    if len({backbone.name for backbone in each}) < count:
        raise StudyError(f"{where} model lists two backbones of one name, which a report would confuse.")
    by_name = sorted(each, key=lambda backbone: backbone.name)
    return tuple(
        ListedBackbone(**one.model_dump(), beside=tuple(other for other in by_name if other is not one))
        for one in each
    )
