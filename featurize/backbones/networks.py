"""What the text and image encoders share: the device, safe loading and pooling."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from qtlbench.errors import FeatureError, first_line, some
from qtlbench.featurize.backbones.model_files import read_json
from qtlbench.featurize.hub import quiet_hub
from qtlbench.featurize.settings import BackboneSettings

# Checkpoints of these that hold only an encoder, for which AutoModel would build a decoder too.
_ENCODERS = ("T5EncoderModel", "MT5EncoderModel", "UMT5EncoderModel", "LongT5EncoderModel")
_DPR = ("DPRQuestionEncoder", "DPRContextEncoder")


class OneDnnLinear(nn.Module):
    """A linear layer as a 1 x 1 convolution, which torch gives to oneDNN.

    torch multiplies matrices with MKL, which runs at half oneDNN's speed on AMD's processors.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.in_features, self.out_features = linear.in_features, linear.out_features

    def forward(self, states: Tensor) -> Tensor:
        image = states.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilation does nothing to a 1 x 1 kernel, but without it torch keeps MKL on a single thread.
        result = nn.functional.conv2d(image, self.weight[:, :, None, None], self.bias, dilation=2)
        return result.permute(0, 2, 3, 1).reshape(*states.shape[:-1], self.out_features)


def use_onednn(network: nn.Module) -> None:
    if platform.machine() in ("x86_64", "AMD64"):
        for name, module in list(network.named_modules()):
            if type(module) is nn.Linear and module.weight.is_cpu:
                network.set_submodule(name, OneDnnLinear(module))


def best_device() -> torch.device:
    """The first GPU that this process may see, or the CPU."""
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


@contextmanager
def refusing(doing: str, settings: BackboneSettings) -> Iterator[None]:
    """Names the model in what it raises: each architecture and file format has errors of its own."""
    try:
        with quiet_hub():
            yield
    except FeatureError:
        raise
    except Exception as error:
        cause = (
            f"{settings.model} needs to run code of its own, which qtlbench never allows."
            if "trust_remote_code" in str(error)
            else f"Could not {doing} {settings.model}: {first_line(error)}."
        )
        raise FeatureError(
            f'{cause} Name another model, or make its vectors yourself and use backbone.model = "none".'
        ) from error


def load_part(loader: str, folder: Path, settings: BackboneSettings, **options: Any) -> Any:
    """Loads with one of transformers' classes, from local files and without the model's own code."""
    with refusing("load", settings):
        import transformers

        transformers.logging.disable_progress_bar()
        kind = getattr(transformers, loader)
        return kind.from_pretrained(folder, trust_remote_code=False, local_files_only=True, **options)


def load_network(folder: Path, settings: BackboneSettings, tower: str) -> Any:
    """The frozen encoder. `tower` names the half to take from a model of both text and images."""
    stated = read_json(folder / "config.json").get("architectures") or ()
    loader = next((name for name in stated if name in _ENCODERS + _DPR), "AutoModel")
    network, report = load_part(loader, folder, settings, dtype=torch.float32, output_loading_info=True)
    absent = sorted(report["missing_keys"])
    if settings.pooling == "pooler" and any("pooler" in key for key in absent):
        raise no_pooler(settings)
    if absent := [
        key for key in absent if not any(part in key for part in ("pooler", "decoder", "mask_token"))
    ]:
        raise FeatureError(f"{settings.model} lacks weights, which would be left random: {some(absent, 3)}.")
    if loader in _DPR:  # it gives only its pooled vector, and the network inside it gives the tokens too
        network = network.base_model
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
