"""Texts or pairs of texts through a frozen Hugging Face encoder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qtlbench.console import Advance, unobserved
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones import networks
from qtlbench.featurize.backbones.model_files import shortest
from qtlbench.featurize.backbones.tokens import Texts, for_tokenizer, shortened
from qtlbench.featurize.settings import BackboneSettings

Tokens = dict[str, list[list[int]]]  # each of the network's inputs, unpadded

# Tokens a batch. A CPU is fastest while a batch stays in its cache; a GPU wants many more.
_CPU_TOKENS, _GPU_TOKENS = 2048, 16384
# In these, a layer's tokens no longer meet after `attention.output` begins.
_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert", "electra")
_PROBES = [("a cat is in the sun",), ("a dog ran to the old man, and sat by him in the sun all day long",)]


class TextEncoder:
    def __init__(self, folder: Path, settings: BackboneSettings, pads_in_full: bool) -> None:
        self.settings, self.pads_in_full = settings, pads_in_full
        self.network = networks.load_network(folder, settings, "text_model")
        if self.network.main_input_name != "input_ids":
            raise FeatureError(f"{settings.model} does not read text. Name a text encoder in backbone.model.")
        self.tokenizer = networks.load_part("AutoTokenizer", folder, settings, truncation_side="right")
        # Without its files, transformers builds a tokenizer to which every word is unknown.
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
            raise FeatureError(f"{settings.model} has no vocabulary. Save its tokenizer beside the weights.")
        self.max_length = self._max_length()
        self.device = next(self.network.parameters()).device
        self._set_up(folder)
        self.ignores_padding = self._probe()

    def encode(self, contents: Sequence[Texts], advance: Advance = unobserved) -> tuple[np.ndarray, int]:
        tokens, truncated = self.tokenise(contents)
        lengths = np.array(
            [self.max_length if self.pads_in_full else len(ids) for ids in tokens["input_ids"]]
        )
        budget = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        batches, vectors = list(batches_by_length(lengths, budget, self.ignores_padding)), []
        for batch in batches:
            vectors.append(self._run(contents, tokens, batch))
            advance(len(batch))
        return torch.cat(vectors).cpu().numpy()[np.argsort(np.concatenate(batches))], truncated

    def tokenise(self, contents: Sequence[Texts]) -> tuple[Tokens, int]:
        """The tokens, and how many examples were truncated."""
        tokens: Tokens = defaultdict(list)
        truncated = 0
        for rows in for_tokenizer(contents, self.max_length, self.settings.prefix):
            columns = map(list, zip(*rows, strict=True))
            part = self.tokenizer(
                *columns, truncation=True, max_length=self.max_length, return_attention_mask=False
            )
            for name, values in part.items():
                tokens[name] += values
            if part.encodings:
                truncated += sum(bool(encoding.overflowing) for encoding in part.encodings)
            else:  # a tokenizer in Python does not tell
                truncated += sum(len(ids) == self.max_length for ids in part["input_ids"])
        return tokens, truncated

    def _set_up(self, folder: Path) -> None:
        # When only the first token is pooled, three quarters of the last layer's products are of no use.
        if self.settings.pooling != "mean" and self.network.config.model_type in _BERT_LIKE:
            last = self.network.encoder.layer[-1].attention.output
            last.register_forward_pre_hook(lambda _, states: tuple(state[:, :1] for state in states))

    def _max_length(self) -> int:
        """Some tokenizers state no limit, so the network's table of positions has a say too."""
        positions = getattr(self.network.config, "max_position_embeddings", None) or 0
        table = getattr(getattr(self.network, "embeddings", None), "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:  # RoBERTa counts on from it
            positions -= padding + 1
        asked = self.settings.max_length
        if asked and 0 < positions < asked:
            raise FeatureError(
                f"backbone.max_length is {asked}, but {self.settings.model} takes {positions}."
            )
        return asked or shortest(positions, self.tokenizer.model_max_length)

    def _probe(self) -> bool:
        """Whether padding leaves a vector as it is. No list of architectures would stay complete."""
        tokens, _ = self.tokenise(_PROBES)
        short, long = (self._run(_PROBES, tokens, [index])[0] for index in (0, 1))
        rounding = 1e-5 * short.abs().max()
        if self.settings.pooling == "cls" and (short - long).abs().max() <= rounding:
            raise FeatureError(
                f"The first token of {self.settings.model} sees only itself, so its vector does not "
                'vary with the rest of a text. Set backbone.pooling to "mean".'
            )
        if len(tokens["input_ids"][0]) == len(tokens["input_ids"][1]):  # both were cut, so neither is padded
            return False
        return bool((self._run(_PROBES, tokens, [0, 1])[0] - short).abs().max() <= rounding)

    def _run(
        self, contents: Sequence[Texts], tokens: Tokens, batch: Sequence[int] | np.ndarray
    ) -> torch.Tensor:
        chosen = {name: [rows[index] for index in batch] for name, rows in tokens.items()}
        with networks.refusing("run", self.settings), networks.exact_inference():
            return self._forward([contents[index] for index in batch], chosen)

    def _forward(self, contents: Sequence[Texts], tokens: Tokens) -> torch.Tensor:
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        real = np.arange(self.max_length if self.pads_in_full else lengths.max()) < lengths[:, None]
        if self.pads_in_full and self.tokenizer.padding_side == "left":
            real = real[:, ::-1].copy()
        mask = torch.from_numpy(real).long().to(self.device)
        unmasked = self.pads_in_full and "attention_mask" not in self.tokenizer.model_input_names
        inputs: dict[str, Any] = {} if unmasked else {"attention_mask": mask}
        for name, rows in tokens.items():
            padding = (self.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
            padded = np.full(real.shape, padding, np.int64)
            padded[real] = np.concatenate(rows)
            inputs[name] = torch.from_numpy(padded).to(self.device)
        # A copy, since a slice would keep every token's state alive.
        return networks.pool(self.network(**inputs, return_dict=True), self.settings, mask).clone()


class SentenceEncoder(TextEncoder):
    """A sentence-transformers model, run by that library on our batches."""

    def _set_up(self, folder: Path) -> None:
        del self.network  # it has passed our checks, and the library loads its own
        with networks.refusing("load", self.settings):
            from sentence_transformers import SentenceTransformer

            self.model = SentenceTransformer(
                str(folder),
                device=str(self.device),
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"dtype": torch.float32},
            )
        self.model.max_seq_length = self.max_length
        networks.use_onednn(self.model)

    def _forward(self, contents: Sequence[Texts], tokens: Tokens) -> torch.Tensor:
        rows = [shortened(texts, self.max_length) for texts in contents]
        return self.model.encode(
            [list(texts) if len(texts) == 2 else texts[0] for texts in rows],
            prompt=self.settings.prefix or "",
            batch_size=len(rows),
            convert_to_tensor=True,
            show_progress_bar=False,
        )


def batches_by_length(lengths: np.ndarray, budget: int, padded: bool = True) -> Iterator[np.ndarray]:
    """Indices, longest first, in batches of at most `budget` tokens. Unless `padded`, each has one length."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        batch = order[start : start + max(1, budget // max(1, lengths[order[start]]))]
        if not padded:
            batch = batch[lengths[batch] == lengths[batch[0]]]
        yield batch
        start += len(batch)
