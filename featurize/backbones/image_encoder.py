"""Image files through a frozen ResNet18 or a Hugging Face image encoder."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from qtlbench.console import Advance, unobserved
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones import networks
from qtlbench.featurize.backbones.pictures import (
    MOST_DECODERS,
    ImageFile,
    Levels,
    imagenet_crop,
    open_picture,
)
from qtlbench.featurize.settings import BackboneSettings

Inputs = Mapping[str, Tensor]  # the network's arguments, each with a first axis for the batch

_CPU_BATCH, _GPU_BATCH = 16, 64


@dataclass(frozen=True)
class ImageEncoder:
    prepare: Callable[[Image.Image], Inputs]  # as a batch of one
    forward: Callable[[Inputs], Tensor]  # to (batch, dimension)
    settings: BackboneSettings
    levels: Levels | None

    def encode(
        self, contents: Sequence[Path | ImageFile], advance: Advance = unobserved
    ) -> tuple[np.ndarray, int]:
        device = networks.best_device()
        size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        vectors = []
        with (
            ThreadPoolExecutor(min(torch.get_num_threads(), MOST_DECODERS)) as decoders,
            networks.refusing("run", self.settings),
            networks.exact_inference(),
        ):
            decoding = decoders.map(self._decode, contents[:size])
            for start in range(size, len(contents) + size, size):
                batch = list(decoding)
                decoding = decoders.map(self._decode, contents[start : start + size])  # one batch ahead
                # Padding to one size would make an image's vector depend on its companions.
                alike = len({inputs["pixel_values"].shape for inputs in batch}) == 1
                for part in [batch] if alike else [[inputs] for inputs in batch]:
                    joined = {
                        name: torch.cat([inputs[name] for inputs in part]).to(device) for name in part[0]
                    }
                    vectors += [vector.copy() for vector in self.forward(joined).cpu().numpy()]
                advance(len(batch))
        return np.stack(vectors), 0

    def _decode(self, file: Path | ImageFile) -> Inputs:
        return self.prepare(open_picture(file, self.levels))


def load_image_encoder(folder: Path, settings: BackboneSettings, levels: Levels | None) -> ImageEncoder:
    if settings.crop:
        return _resnet18(folder, settings.crop, settings, levels)
    network = networks.load_network(folder, settings, "vision_model")
    if network.main_input_name != "pixel_values":
        raise FeatureError(f'{settings.model} does not read images. Try backbone.model = "resnet18".')
    if hasattr(network.config, "mask_ratio"):  # it would hide random patches, even when frozen
        network.config.mask_ratio = 0.0
    processor = networks.load_part("AutoImageProcessor", folder, settings)

    def forward(inputs: Inputs) -> Tensor:
        return networks.pool(network(**inputs), settings, inputs.get("pixel_attention_mask"))

    return ImageEncoder(lambda picture: processor(picture, return_tensors="pt"), forward, settings, levels)


def _resnet18(folder: Path, crop: int, settings: BackboneSettings, levels: Levels | None) -> ImageEncoder:
    from safetensors.torch import load_file
    from torchvision.models import ResNet18_Weights, resnet18
    from torchvision.transforms.functional import normalize, to_tensor

    network = resnet18()
    network.load_state_dict(load_file(folder / "model.safetensors"))
    network.fc = torch.nn.Identity()
    network.eval().to(networks.best_device(), memory_format=torch.channels_last)
    recipe = ResNet18_Weights.IMAGENET1K_V1.transforms()

    def prepare(picture: Image.Image) -> Inputs:
        pixels = to_tensor(imagenet_crop(picture, crop))
        return {"pixel_values": normalize(pixels, recipe.mean, recipe.std)[None]}

    def forward(inputs: Inputs) -> Tensor:
        return network(inputs["pixel_values"].contiguous(memory_format=torch.channels_last))

    return ImageEncoder(prepare, forward, settings, levels)
