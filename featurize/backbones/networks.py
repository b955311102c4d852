"""What the text and image encoders share: the device, safe loading and pooling."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from qtlbench.errors import FeatureError, first_line, some
from qtlbench.featurize.backbones.speedups import use_onednn
from qtlbench.featurize.hub import quiet_hub
from qtlbench.featurize.settings import BackboneSettings


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextmanager
def exact_inference() -> Iterator[None]:
    """No gradients, and no TF32: with it, a GPU's vectors would differ from a CPU's in the third digit."""
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        with torch.inference_mode():
            yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


def load_part(loader: str, folder: Path, settings: BackboneSettings, **options: Any) -> Any:
    """Loads with one of transformers' Auto classes, from local files and without the model's own code."""
    with quiet_hub():
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            auto = getattr(transformers, loader)
            return auto.from_pretrained(folder, trust_remote_code=False, local_files_only=True, **options)
        except Exception as error:  # each architecture and file format raises its own
            if "trust_remote_code" in str(error):
                raise FeatureError(
                    f"{settings.model} needs to run code of its own, which qtlbench never allows. "
                    'Make its vectors yourself and bring them in with backbone.model = "none".'
                ) from error
            raise FeatureError(f"Could not load {settings.model}: {first_line(error)}") from error


def load_network(folder: Path, settings: BackboneSettings, tower: str) -> Any:
    """The frozen encoder. `tower` names the half to take from a model of both text and images."""
    network, report = load_part("AutoModel", folder, settings, dtype=torch.float32, output_loading_info=True)
    absent = sorted(report["missing_keys"])
    if settings.pooling == "pooler" and any("pooler" in key for key in absent):
        raise no_pooler(settings)
    if absent := [
        key for key in absent if not any(part in key for part in ("pooler", "decoder", "mask_token"))
    ]:
        raise FeatureError(f"{settings.model} lacks weights, which would be left random: {some(absent, 3)}.")
    network = network.get_encoder() if network.config.is_encoder_decoder else getattr(network, tower, network)
    use_onednn(network.eval().to(best_device()))
    return network


def no_pooler(settings: BackboneSettings) -> FeatureError:
    return FeatureError(f'{settings.model} has no trained pooler. Set backbone.pooling to "mean" or "cls".')


def pool(output: Any, settings: BackboneSettings, mask: Tensor | None = None) -> Tensor:
    """(batch, dimension) from a network's output. `mask` (batch, positions) is 0 on padding."""
    if settings.pooling == "pooler":
        if getattr(output, "pooler_output", None) is None:
            raise no_pooler(settings)
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    if states.dim() == 4:  # a convolutional network's (batch, dimension, height, width)
        if settings.pooling == "cls":
            raise FeatureError(f'{settings.model} has no class token. Set backbone.pooling to "mean".')
        return states.mean((2, 3))
    if settings.pooling == "cls":
        return states[:, 0]
    if mask is None:
        return states.mean(1)
    weights = mask.to(states.dtype)
    return (weights.unsqueeze(1) @ states).squeeze(1) / weights.sum(1, keepdim=True)
