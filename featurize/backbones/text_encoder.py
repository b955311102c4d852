"""Texts or pairs of texts through a frozen Hugging Face encoder."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qtlbench.console import Advance, unobserved
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.networks import exact_inference, load_network, load_part, pool
from qtlbench.featurize.backbones.speedups import finish_first_token_only
from qtlbench.featurize.settings import BackboneSettings

# Tokens a batch. A CPU is fastest while a batch stays in its cache; a GPU wants many more.
_CPU_TOKENS, _GPU_TOKENS = 2048, 16384
_UNSTATED_LENGTH = 512
_TOKENISED_AT_ONCE = 128


class TextEncoder:
    def __init__(self, folder: Path, settings: BackboneSettings) -> None:
        self.settings = settings
        self.network = load_network(folder, settings, "text_model")
        if self.network.main_input_name != "input_ids":
            raise FeatureError(f"{settings.model} does not read text. Name a text encoder in backbone.model.")
        if settings.pooling != "mean":
            finish_first_token_only(self.network)
        self.tokenizer = load_part("AutoTokenizer", folder, settings, truncation_side="right")
        # Without its files, transformers builds a tokenizer to which every word is unknown.
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
            raise FeatureError(f"{settings.model} has no vocabulary. Save its tokenizer beside the weights.")
        causal = any(getattr(module, "is_causal", False) for module in self.network.modules())
        if causal and settings.pooling == "cls":
            raise FeatureError(
                f'The first token of {settings.model} sees only itself. Set backbone.pooling to "mean".'
            )
        self.max_length = self._max_length()
        self.device = next(self.network.parameters()).device

    def encode(
        self, contents: Sequence[tuple[str, ...]], advance: Advance = unobserved
    ) -> tuple[np.ndarray, int]:
        tokens, truncated = self._tokenise(contents)
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        budget = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        batches, vectors = list(batches_by_length(lengths, budget)), []
        with exact_inference():
            for batch in batches:
                vectors.append(
                    self._forward({name: [rows[i] for i in batch] for name, rows in tokens.items()})
                )
                advance(len(batch))
        return torch.cat(vectors).cpu().numpy()[np.argsort(np.concatenate(batches))], truncated

    def _max_length(self) -> int:
        """Some tokenizers state no limit, so the network's table of positions has a say too."""
        positions = getattr(self.network.config, "max_position_embeddings", None) or 0
        table = getattr(getattr(self.network, "embeddings", None), "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:  # RoBERTa counts on from it
            positions -= padding + 1
        limits = [limit for limit in (positions, self.tokenizer.model_max_length) if 0 < limit < 10**9]
        asked = self.settings.max_length
        if asked and limits and asked > min(limits):
            raise FeatureError(
                f"backbone.max_length is {asked}, but {self.settings.model} takes {min(limits)}."
            )
        return asked or min(limits, default=_UNSTATED_LENGTH)

    def _tokenise(self, contents: Sequence[tuple[str, ...]]) -> tuple[dict[str, list[list[int]]], int]:
        # The tokenizer keeps what it cuts off, and for a pair every combination of the cut-off pieces. So
        # it gets a few rows at a time, and no more words than are sure to fill the model twice.
        enough = re.compile(rf"(?:\s*+\S{{1,100}}+){{{2 * self.max_length}}}")
        tokens: dict[str, list[list[int]]] = defaultdict(list)
        truncated = 0
        for start in range(0, len(contents), _TOKENISED_AT_ONCE):
            columns = [
                [found[0] if (found := enough.match(text)) else text for text in column]
                for column in zip(*contents[start : start + _TOKENISED_AT_ONCE], strict=True)
            ]
            part = self.tokenizer(
                *columns, truncation=True, max_length=self.max_length, return_attention_mask=False
            )
            for name, rows in part.items():
                tokens[name] += rows
            if part.encodings:
                truncated += sum(bool(encoding.overflowing) for encoding in part.encodings)
            else:  # a tokenizer in Python does not tell
                truncated += sum(len(ids) == self.max_length for ids in part["input_ids"])
        return tokens, truncated

    def _forward(self, tokens: dict[str, list[list[int]]]) -> torch.Tensor:
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        real = np.arange(lengths.max()) < lengths[:, None]
        inputs: dict[str, Any] = {"attention_mask": torch.from_numpy(real).long().to(self.device)}
        for name, rows in tokens.items():
            padding = (self.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
            padded = np.full(real.shape, padding, np.int64)
            padded[real] = np.concatenate(rows)
            inputs[name] = torch.from_numpy(padded).to(self.device)
        # A copy, since a slice would keep every token's state alive.
        return pool(self.network(**inputs), self.settings, inputs["attention_mask"]).clone()


def batches_by_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Indices, longest first, in batches that come to at most `budget` tokens when padded."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size
