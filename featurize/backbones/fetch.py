"""Finds a backbone's files and pins their revision. Loads no torch, so a login node can do it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from qtlbench.console import Advance, waiting
from qtlbench.errors import FeatureError, first_line
from qtlbench.featurize.fingerprints import Fingerprint
from qtlbench.featurize.hub import quiet_hub
from qtlbench.featurize.settings import BackboneSettings

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

RESNET18 = "timm/resnet18.tv_in1k"  # torchvision's ImageNet weights, as safetensors
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.codes"]  # configuration and vocabulary; never code
_DIMENSION_NAMES = ("hidden_size", "d_model", "dim", "n_embd", "num_features")


class Encoder(Protocol):
    def encode(self, contents: "Sequence[Any]", advance: Advance) -> tuple["np.ndarray", int]:
        """Vectors (examples, dimension) in float32, and how many examples were truncated."""


@dataclass(frozen=True)
class Backbone:
    settings: BackboneSettings  # `revision` is a Hub commit, or the hash of a local folder
    inputs: str
    folder: Path | None  # of its files; None for ready-made vectors

    def stated_dimension(self) -> int:
        """The length of the vectors as the configuration gives it, for planning; 0 if it does not."""
        if self.folder is None:
            return 0
        try:
            config = json.loads((self.folder / "config.json").read_bytes())
        except (OSError, ValueError) as error:
            raise FeatureError(f"{self.settings.model} has no readable config.json.") from error
        return next((config[name] for name in _DIMENSION_NAMES if name in config), 0)

    def recipe(self) -> dict[str, str]:
        """All that the vectors depend on, besides the examples."""
        settings = self.settings
        if settings.model == "none":
            return {}
        if settings.model == "resnet18":
            return {"revision": str(settings.revision), "image_size": str(settings.image_size or 224)}
        length = {"max_length": str(settings.max_length)} if settings.max_length else {}
        return {"revision": str(settings.revision), "pooling": settings.pooling, **length}


def fetch_backbone(settings: BackboneSettings, inputs: str, local: Fingerprint | None = None) -> Backbone:
    """`local` is the fingerprint of a model in a local folder, where it has been taken already."""
    _check_fit(settings, inputs)
    if settings.model == "none":
        return Backbone(settings, inputs, None)
    if settings.path is None:
        folder = _download(RESNET18 if settings.model == "resnet18" else settings.model, settings.revision)
        revision = folder.name
    elif (settings.path / "config.json").is_file():
        folder, revision = settings.path, (local or Fingerprint.of(settings.path)).content
    else:
        raise FeatureError(f"{settings.path} is not a model's folder: it has no config.json.")
    return Backbone(settings.model_copy(update={"revision": revision}), inputs, folder)


def load_encoder(backbone: Backbone) -> Encoder:
    if backbone.folder is None:
        from qtlbench.featurize.readers.vectors import Unchanged

        return Unchanged()
    if backbone.inputs == "image":
        from qtlbench.featurize.backbones.image_encoder import load_image_encoder

        return load_image_encoder(backbone.folder, backbone.settings)
    from qtlbench.featurize.backbones.text_encoder import TextEncoder

    return TextEncoder(backbone.folder, backbone.settings)


def _check_fit(settings: BackboneSettings, inputs: str) -> None:
    if settings.model == "none" and inputs != "vector":
        raise FeatureError('backbone.model = "none" needs ready-made vectors, in Parquet or npz.')
    if settings.model != "none" and inputs == "vector":
        raise FeatureError('The data holds ready-made vectors, so set backbone.model = "none".')
    if settings.model == "resnet18" and inputs != "image":
        raise FeatureError(
            "resnet18 reads images, and the data is text. Name a text encoder in backbone.model."
        )
    if settings.image_size and settings.model != "resnet18":
        raise FeatureError("backbone.image_size is for resnet18 only: other models bring their own size.")


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    for weights in ("model*.safetensors", "pytorch_model*.bin"):
        try:
            with waiting(f"Fetching {name}"), quiet_hub():
                wanted = [*_SMALL_FILES, weights]
                found = snapshot_download(
                    name, revision=revision, allow_patterns=wanted, ignore_patterns="*/*"
                )
        except Exception as error:  # of the Hub's client, of its HTTP library, or of the disk
            raise FeatureError(
                f"Could not get the model {name} from the Hub: {first_line(error)}.\n"
                'backbone.model takes a Hub id, a local folder, "resnet18" or "none". Without a network, '
                "name a folder, or copy the Hugging Face cache (HF_HOME) from a machine that has the model."
            ) from error
        if any(Path(found).glob(weights)):
            return Path(found)
    raise FeatureError(f"The model {name} has no PyTorch weights (model.safetensors or pytorch_model.bin).")
