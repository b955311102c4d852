"""Ways to run a frozen network faster that change its output only by rounding."""

import platform

import torch
from torch import Tensor, nn

# In these, a layer's tokens no longer meet after `attention.output` begins.
_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert", "electra")


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def use_onednn(network: nn.Module) -> None:
    """torch multiplies matrices with MKL, which runs at half speed on AMD's processors. oneDNN does not."""
    if platform.machine() in ("x86_64", "AMD64") and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for module in network.modules():
            if type(module) is nn.Linear and module.weight.is_cpu:
                module.__class__ = _OneDnnLinear


def finish_first_token_only(network: nn.Module) -> None:
    """When only the first token is pooled, three quarters of the last layer's products are of no use."""
    if getattr(network.config, "model_type", None) in _BERT_LIKE:
        last = network.get_submodule("encoder.layer")[-1]  # type: ignore[index]
        last.attention.output.register_forward_pre_hook(lambda _, states: tuple(s[:, :1] for s in states))
