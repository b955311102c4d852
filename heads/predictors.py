"""The fitted baselines as torch modules of plain arrays, so that a stored one holds no pickle."""

from collections.abc import Mapping

import torch
from torch import nn

_ABSENT = -30.0  # the logit of a class that had no training row


class Predictor(nn.Module):
    """Prepared features (rows, features) to logits, in float64. Its buffers say which form it has."""

    def __init__(self, arrays: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        for name, value in arrays.items():
            self.register_buffer(name, value)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        own, x = dict(self.named_buffers()), x.double()
        if "hidden" in own:
            x = torch.relu(x @ own["hidden"].double() + own["hidden_bias"])
        elif "centres" in own:
            x = torch.exp(-own["gamma"] * torch.cdist(x, own["centres"].double()).square())
        elif "roots" in own:
            x = _leaf_values(own, x)
        logits = x @ own["weight"].double() + own["bias"]
        return torch.where(own["present"], logits, _ABSENT + logits.amin(-1, keepdim=True))


def _leaf_values(forest: Mapping[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """(rows, trees). A leaf is its own two children, so all rows can descend until none moves."""
    nodes = forest["roots"].expand(len(x), -1)
    while True:
        right = x.gather(1, forest["feature"][nodes]) > forest["threshold"][nodes]
        nodes, before = forest["branches"][nodes, right.long()], nodes
        if torch.equal(nodes, before):
            return forest["value"][nodes].double()
