"""Featurizing speed beside the tutorial recipe and sentence-transformers, on the same texts and model.

Each contender goes from texts in memory to vectors in memory, with its model already loaded. The data comes
from QTL_SOURCES or the Hub. sentence-transformers is in the `bench` extra.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import gettempdir

import datasets
import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from timing import print_table

from qtlbench.console import unobserved
from qtlbench.featurize.backbones.fetch import fetch_backbone, load_encoder
from qtlbench.featurize.extract import SHARD_ROWS
from qtlbench.featurize.hub import quiet_hub
from qtlbench.featurize.readers.builtin import read_built_in
from qtlbench.featurize.settings import BackboneSettings

TINY_BERT, BERT_BASE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-uncased"
MAX_LENGTH = 512
REPEATS = 3
# Data set, model, rows, and rows for the tutorial recipe, whose cost is the same for every row.
CASES = [
    ("mrpc", TINY_BERT, 2000, 64),
    ("imdb", TINY_BERT, 500, 64),
    ("mrpc", BERT_BASE, 64, 2),
]

Texts = list[tuple[str, ...]]
Contender = Callable[[Texts], np.ndarray]


def ours(model: str) -> Contender:
    encoder = load_encoder(fetch_backbone(BackboneSettings(model=model, pooling="mean"), "text"))
    size = SHARD_ROWS["text"]
    return lambda texts: np.concatenate(
        [encoder.encode(texts[start : start + size], unobserved)[0] for start in range(0, len(texts), size)]
    )


def tutorial(model: str) -> Contender:
    """`datasets.map` to tokenise, padded to the model's maximum, and again to run the model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model).eval()

    def tokenise(batch: dict) -> dict:
        return tokenizer(*batch.values(), padding="max_length", truncation=True, max_length=MAX_LENGTH)

    @torch.inference_mode()
    def embed(batch: dict) -> dict:
        states = network(**{name: batch[name] for name in tokenizer.model_input_names}).last_hidden_state
        mask = batch["attention_mask"].unsqueeze(-1)
        return {"vector": ((states * mask).sum(1) / mask.sum(1)).numpy()}

    def run(texts: Texts) -> np.ndarray:
        columns = {f"text{i}": list(column) for i, column in enumerate(zip(*texts, strict=True))}
        # A given fingerprint spares it the hashing of the model, which a long job would not notice.
        rows = datasets.Dataset.from_dict(columns).map(tokenise, batched=True, new_fingerprint="tokens")
        rows = rows.with_format("torch").map(embed, batched=True, batch_size=32, new_fingerprint="vectors")
        return rows.with_format("numpy")["vector"][:]

    return run


def sentence_transformers(model: str) -> Contender:
    encoder = SentenceTransformer(model, device="cpu")  # mean pooling, batches of 32 sorted by length
    encoder.max_seq_length = MAX_LENGTH
    return lambda texts: encoder.encode([list(row) if len(row) == 2 else row[0] for row in texts])


def compare(model: str, texts: Texts, padded_rows: int) -> list[float]:
    """The best rows a second of each contender, taking turns, once they are seen to agree."""
    contenders = [(ours(model), texts), (tutorial(model), texts[:padded_rows])]
    contenders.append((sentence_transformers(model), texts))
    best = [0.0] * len(contenders)
    for _ in range(REPEATS):
        found = []
        for index, (run, rows) in enumerate(contenders):
            start = time.perf_counter()
            found.append(run(rows))
            best[index] = max(best[index], len(rows) / (time.perf_counter() - start))
        for vectors in found[1:]:
            np.testing.assert_allclose(vectors, found[0][: len(vectors)], atol=1e-4)
    return best


def table_rows() -> Iterator[list[object]]:
    sources = Path(folder) if (folder := os.environ.get("QTL_SOURCES")) else None
    for name, model, rows, padded_rows in CASES:
        with quiet_hub():
            examples = read_built_in(name, sources, Path(gettempdir())).examples
            texts = [example.content for example in random.Random(0).sample(examples, rows)]
            speed, *others = compare(model, texts, padded_rows)
        cells = (f"{other:,.1f} ({speed / other:.1f}x)" for other in others)
        yield [name, "TinyBERT" if model == TINY_BERT else "BERT-base", rows, f"{speed:,.1f}", *cells]


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    datasets.disable_progress_bars()
    headings = "data", "model", "rows", "qtlbench", "tutorial recipe", "sentence-transformers"
    print_table("Featurizing: rows a second (and how much faster we are)", headings, table_rows())
