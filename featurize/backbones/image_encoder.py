"""Image files through a frozen ResNet18 or a Hugging Face image encoder."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from qtlbench.console import Advance, unobserved
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.networks import best_device, exact_inference, load_network, load_part, pool
from qtlbench.featurize.backbones.pictures import open_picture
from qtlbench.featurize.settings import BackboneSettings

_CPU_BATCH, _GPU_BATCH = 16, 64
_MOST_DECODERS = 16  # each holds a whole photograph


@dataclass(frozen=True)
class ImageEncoder:
    prepare: Callable[[Image.Image], Tensor]  # to (3, height, width)
    forward: Callable[[Tensor], Tensor]  # from (batch, 3, height, width) to (batch, dimension)

    def encode(self, contents: Sequence[Path], advance: Advance = unobserved) -> tuple[np.ndarray, int]:
        device = best_device()
        size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        vectors = []
        with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_DECODERS)) as decoders, exact_inference():
            decoding = decoders.map(self._decode, contents[:size])
            for start in range(size, len(contents) + size, size):
                batch = list(decoding)
                decoding = decoders.map(self._decode, contents[start : start + size])  # one batch ahead
                # Padding to one size would make an image's vector depend on its companions.
                alike = len({pixels.shape for pixels in batch}) == 1
                for pixels in [torch.stack(batch)] if alike else [pixels[None] for pixels in batch]:
                    vectors += [vector.copy() for vector in self.forward(pixels.to(device)).cpu().numpy()]
                advance(len(batch))
        return np.stack(vectors), 0

    def _decode(self, path: Path) -> Tensor:
        return self.prepare(open_picture(path))


def load_image_encoder(folder: Path, settings: BackboneSettings) -> ImageEncoder:
    if settings.model == "resnet18":
        return _resnet18(folder, settings.image_size or 224)
    network = load_network(folder, settings, "vision_model")
    if network.main_input_name != "pixel_values":
        raise FeatureError(f'{settings.model} does not read images. Try backbone.model = "resnet18".')
    if getattr(network.config, "mask_ratio", 0):  # a masked autoencoder hides random patches even when frozen
        network.config.mask_ratio = 0
    processor = load_part("AutoImageProcessor", folder, settings)
    return ImageEncoder(
        lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0],
        lambda pixels: pool(network(pixel_values=pixels), settings),
    )


def _resnet18(folder: Path, size: int) -> ImageEncoder:
    from safetensors.torch import load_file
    from torchvision.models import ResNet18_Weights, resnet18

    network = resnet18()
    network.load_state_dict(load_file(folder / "model.safetensors"))
    network.fc = torch.nn.Identity()
    network.eval().to(best_device(), memory_format=torch.channels_last)
    # At 224 this is ImageNet's recipe: resize to 256, crop the centre, normalise.
    prepare = ResNet18_Weights.IMAGENET1K_V1.transforms(crop_size=size, resize_size=size * 256 // 224)
    return ImageEncoder(prepare, lambda pixels: network(pixels.contiguous(memory_format=torch.channels_last)))
