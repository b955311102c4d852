"""Writes data/dropout.parquet: balanced MRPC through TinyBERT, with its dropout on for the training rows.

Mari's loop, which the thesis adapted, leaves the frozen backbone in training mode. Each training pair is
here five times, with a new dropout mask each time, so six epochs take as many steps as the thesis's 30.
"""

import os
from pathlib import Path

import polars as pl
import torch
from transformers import AutoModel, AutoTokenizer

from qtlbench.featurize.extract import make_features
from qtlbench.featurize.readers.builtin import read_built_in
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings

MODEL, COPIES, OUT = "google/bert_uncased_L-2_H-128_A-2", 5, Path("data")

sources = Path(folder) if (folder := os.environ.get("QTL_SOURCES")) else None
data, backbone = DataSettings(source="mrpc", balance=True), BackboneSettings(model=MODEL, pooling="pooler")
features = make_features(data, backbone, OUT, sources)
pairs = {example.id: example.content for example in read_built_in("mrpc", sources, OUT).examples}
tokenizer, network = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).train()
torch.manual_seed(0)


@torch.no_grad()
def with_dropout(ids: list[str]) -> torch.Tensor:
    batches = (
        tokenizer([pairs[name] for name in ids[first : first + 32]], padding=True, return_tensors="pt")
        for first in range(0, len(ids), 32)
    )
    return torch.cat([network(**batch).pooler_output for batch in batches])


tables = []
for split in SPLITS:
    vectors, labels = features.read(split)
    ids = features.ids(split)
    copies = [with_dropout(ids).numpy() for _ in range(COPIES)] if split == "train" else [vectors]
    tables += [pl.DataFrame({"features": copy, "label": labels, "split": split}) for copy in copies]
pl.concat(tables).write_parquet(OUT / "dropout.parquet")
