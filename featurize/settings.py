"""The study file's [data] and [backbone] sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, field_validator, model_validator

SPLITS = ("train", "validation", "test")
BUILT_IN = ("digits", "mrpc", "ants-bees", "ants-bees-mari", "imdb", "cola", "sst2")
HUB_PREFIX = "hf:"

Column = Annotated[StrictInt, Field(ge=0)] | str  # a position from 0, or a name
Pooling = Literal["pooler", "cls", "mean"]


class DataSettings(BaseModel):
    """Where the labelled examples are, and which of them to use."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str = Field(min_length=1)
    text: tuple[Column, ...] = Field(default=(), max_length=2)
    label: Column | None = None
    split: Column | None = None
    features: Column = "features"  # the vectors, when the backbone is "none"
    image: str | None = None  # a Hub data set's column of images

    classes: tuple[str, ...] = ()  # keep only these, in this order
    balance: bool = False
    limit: int | None = Field(default=None, ge=6)  # rows in all splits together
    seed: int = Field(default=0, ge=0)
    # Of the training rows, when the split is missing.
    validation_fraction: float = Field(default=0.15, gt=0, lt=1)
    test_fraction: float = Field(default=0.2, gt=0, lt=1)

    # How to read a file, for when it does not speak for itself.
    header: bool | None = None
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    quote: str | None = Field(default=None, max_length=1)  # "": quotes are ordinary characters
    encoding: str | None = None
    sheet: str | None = None

    # Of a Hub data set.
    config: str | None = None
    revision: str | None = None

    @field_validator("text", mode="before")
    @classmethod
    def _one_or_two(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("classes", mode="before")
    @classmethod
    def _as_names(cls, value: Any) -> Any:
        return [str(name) for name in value] if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("validation_fraction and test_fraction together must leave rows to train on")
        return self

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
    pooling: Pooling = "mean"  # the only one that every encoder has
    revision: str | None = None  # of a Hub model: a branch, tag or commit
    max_length: int | None = Field(default=None, ge=8)  # tokens; by default all that the model takes
    image_size: int | None = Field(default=None, ge=32, le=1024)  # of resnet18's input; by default 224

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
