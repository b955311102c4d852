"""Finds a backbone's files, and pins all that its vectors depend on. Loads no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from qtlbench.console import Advance, waiting
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones import model_files
from qtlbench.featurize.backbones.pictures import Levels
from qtlbench.featurize.fingerprints import Fingerprint
from qtlbench.featurize.hub import hub_says, quiet_hub
from qtlbench.featurize.settings import BackboneSettings

RESNET18 = "timm/resnet18.tv_in1k"  # torchvision's ImageNet weights, as safetensors
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.codes", "*.spm", "*.jinja"]  # never code
_TEXTS, _NUMBERS = ("text", "pair"), ("vector", "table")
_WORKING_BYTES = 2 * 2**30  # the libraries, one shard and one batch
# Their vectors change with the padding, which format 1 left to the batch. The encoder finds that out for
# itself; this list only gives the corrected vectors a key of their own.
_SEE_PADDING = ("big_bird", "canine", "convbert", "fnet", "funnel", "mobilebert", "nystromformer", "yoso")
# Their pooler reads the last position of a text that is padded to the full length.
_PADDED_IN_FULL = ("siglip", "siglip_text_model", "siglip2", "siglip2_text_model")


class Encoder(Protocol):
    def encode(self, contents: Sequence[Any], advance: Advance) -> tuple[np.ndarray, int]:
        """Vectors (examples, dimension) in float32, and how many examples were truncated."""


class Unchanged:
    """The encoder of vectors, and of a table's rows."""

    def encode(self, contents: Sequence[np.ndarray], advance: Advance) -> tuple[np.ndarray, int]:
        advance(len(contents))
        return np.stack(contents), 0


@dataclass(frozen=True)
class Backbone:
    # `revision` is a Hub commit or the hash of a local folder. No `pooling` means sentence-transformers' own.
    settings: BackboneSettings
    inputs: str
    folder: Path | None  # of its files; None for numbers
    levels: Levels | None = None  # of deep images that do not fill their format's range
    length_matters: bool = True  # False for a model's own length, until a text is seen to reach it

    @property
    def has_network(self) -> bool:
        return self.folder is not None

    def memory(self) -> int:
        """Bytes for a process that runs it. Loading holds the stored weights beside their float32 copy."""
        return _WORKING_BYTES + (3 * model_files.weight_bytes(self.folder) // 2 if self.folder else 0)

    def stated_dimension(self) -> int:
        """The length of the vectors as the files give it, for planning; 0 if they do not."""
        if self.folder is None:
            return 0
        own = None if self.settings.pooling else model_files.sentence_model(self.folder)
        tower = "vision" if self.inputs == "image" else "text"
        return (own and own.dimension) or model_files.stated_dimension(self.folder, tower)

    @property
    def pads_in_full(self) -> bool:
        return self.settings.pooling == "pooler" and self._kind in _PADDED_IN_FULL and self.inputs in _TEXTS

    def recipe(self) -> dict[str, str]:
        """All that the vectors depend on, besides the examples."""
        settings = self.settings
        if settings.model == "none":
            return {}
        parts: dict[str, object] = {
            "revision": settings.revision,
            "levels": self.levels and "{:g} to {:g}".format(*self.levels),
        }
        if settings.crop:
            parts["image_size"] = settings.crop
        else:
            parts |= {
                "pooling": settings.pooling or "sentence-transformers",
                "max_length": settings.max_length if self.length_matters else None,
                "prefix": settings.prefix,
                "padding": "full" if self.pads_in_full else "none" if self._kind in _SEE_PADDING else None,
            }
        return {name: str(value) for name, value in parts.items() if value}

    @property
    def _kind(self) -> str | None:
        return model_files.read_json(self.folder / "config.json").get("model_type") if self.folder else None


def fetch_backbone(settings: BackboneSettings, inputs: str, local: Fingerprint | None = None) -> Backbone:
    """With the model's own choices where the settings make none. `local` is that of a model's folder."""
    backbone = open_backbone(settings.model_copy(update={"pooling": None}), inputs, local)
    if backbone.folder is None:
        return backbone
    chosen: dict[str, Any] = {"pooling": settings.pooling or "mean"}
    if inputs in _TEXTS and (own := model_files.sentence_model(backbone.folder)):
        chosen = _own_choices(settings, own, model_files.stated_length(backbone.folder))
    pinned = backbone.settings.model_copy(update=chosen)
    return replace(backbone, settings=pinned, length_matters=bool(settings.max_length))


def open_backbone(settings: BackboneSettings, inputs: str, local: Fingerprint | None = None) -> Backbone:
    """With the settings as they are: for those that stored features have pinned."""
    _check_fit(settings, inputs)
    folder = revision = None
    if settings.path is not None:
        if not (settings.path / "config.json").is_file():
            raise FeatureError(f"{settings.path} is not a model's folder: it has no config.json.")
        folder, revision = settings.path, (local or Fingerprint.of(settings.path)).content
    elif settings.model != "none":
        folder = _download(RESNET18 if settings.model == "resnet18" else settings.model, settings.revision)
        revision = folder.name
        if settings.pooling is None and (layers := model_files.later_layers(folder)):
            kinds = ("json", "safetensors", "bin")
            _snapshot(settings.model, revision, [f"{layer}/*.{kind}" for layer in layers for kind in kinds])
    alone = settings.model_dump(include=set(BackboneSettings.model_fields)) | {"revision": revision}
    return Backbone(BackboneSettings.model_validate(alone), inputs, folder)


def load_encoder(backbone: Backbone) -> Encoder:
    if backbone.folder is None:
        return Unchanged()
    if backbone.inputs == "image":
        from qtlbench.featurize.backbones.image_encoder import load_image_encoder

        return load_image_encoder(backbone.folder, backbone.settings, backbone.levels)
    from qtlbench.featurize.backbones.text_encoder import SentenceEncoder, TextEncoder

    kind = TextEncoder if backbone.settings.pooling else SentenceEncoder
    return kind(backbone.folder, backbone.settings, backbone.pads_in_full)


def _own_choices(settings: BackboneSettings, own: model_files.SentenceModel, limit: int) -> dict[str, Any]:
    """To name a model's own pooling is to ask for its own vectors, later layers and all."""
    pooling = settings.pooling or own.pooling
    return {
        "pooling": None if pooling == own.pooling and not own.plain else pooling,
        "max_length": settings.max_length or (None if own.length == limit else own.length),
        "prefix": own.prefix if settings.prefix is None else settings.prefix,
    }


def _check_fit(settings: BackboneSettings, inputs: str) -> None:
    if settings.model == "none" and inputs not in _NUMBERS:
        raise FeatureError('backbone.model = "none" needs a table of measurements, or ready-made vectors.')
    if settings.model != "none" and inputs in _NUMBERS:
        raise FeatureError('The data is numbers already, so set backbone.model = "none".')
    if settings.model == "resnet18" and inputs != "image":
        raise FeatureError(
            "resnet18 reads images, and the data is text. Name a text encoder in backbone.model."
        )
    if settings.image_size and settings.model != "resnet18":
        raise FeatureError("backbone.image_size is for resnet18 only: other models bring their own size.")
    if inputs not in _TEXTS and settings.prefix:
        raise FeatureError("backbone.prefix is for texts only. Leave it out.")


def _download(name: str, revision: str | None) -> Path:
    for weights in ("model*.safetensors", "pytorch_model*.bin"):
        folder = _snapshot(name, revision, [*_SMALL_FILES, weights], ignored="*/*")
        if any(folder.glob(weights)):
            return folder
    raise FeatureError(f"The model {name} has no PyTorch weights (model.safetensors or pytorch_model.bin).")


def _snapshot(name: str, revision: str | None, wanted: list[str], ignored: str | None = None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        with waiting(f"Fetching {name}"), quiet_hub():
            return Path(
                snapshot_download(name, revision=revision, allow_patterns=wanted, ignore_patterns=ignored)
            )
    except Exception as error:  # of the Hub's client, of its HTTP library, or of the disk
        raise FeatureError(
            f"Could not get the model {name} from the Hub: {hub_says(error)}.\n"
            'backbone.model takes a Hub id, a local folder, "resnet18" or "none". For a gated or private '
            "model, run `hf auth login`. Without a network, name a folder, or copy the Hugging Face cache "
            "(HF_HOME) from a machine that has the model."
        ) from error
