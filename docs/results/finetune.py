"""Writes data/bert-mrpc: BERT-base fine-tuned on MRPC's training pairs, for the preset `mrpc-bert-tuned`.

The recipe is one that Devlin et al. give for GLUE. It has no search and no early stop, so the validation
and test pairs steer nothing.
"""

import os
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from qtlbench.featurize.hub import cap_hub_timeout
from qtlbench.featurize.readers.builtin import read_built_in

MODEL, EPOCHS, BATCH, RATE, OUT = "google-bert/bert-base-uncased", 3, 32, 2e-5, Path("data")

sources = Path(folder) if (folder := os.environ.get("QTL_SOURCES")) else None
corpus = read_built_in("mrpc", sources, OUT)
device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
torch.manual_seed(0)
cap_hub_timeout()
tokenizer = AutoTokenizer.from_pretrained(MODEL)
network = AutoModelForSequenceClassification.from_pretrained(MODEL).to(device)


def batches(split: str) -> torch.utils.data.DataLoader:
    def collate(examples: list) -> dict:
        batch = tokenizer([example.content for example in examples], padding=True, return_tensors="pt")
        batch["labels"] = torch.tensor([corpus.classes.index(example.label) for example in examples])
        return batch.to(device)

    examples = [example for example in corpus.examples if example.split == split]
    return torch.utils.data.DataLoader(examples, BATCH, shuffle=split == "train", collate_fn=collate)


training, validation = batches("train"), batches("validation")
steps = EPOCHS * len(training)
optimizer = torch.optim.AdamW(network.parameters(), RATE, fused=True)
schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
for epoch in range(1, EPOCHS + 1):
    network.train()
    for batch in training:
        with torch.autocast(device.type, torch.bfloat16):
            loss = network(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    network.eval()
    with torch.no_grad():
        right = torch.cat([network(**batch).logits.argmax(1) == batch["labels"] for batch in validation])
    print(f"epoch {epoch}: validation accuracy {right.float().mean():.3f}", flush=True)

network.save_pretrained(OUT / "bert-mrpc")
tokenizer.save_pretrained(OUT / "bert-mrpc")
