"""Why the undressed head scores 0.78 on ants and bees here, and 0.56 in the thesis: one change at a time.

This is Mari's loop in plain torch, since the backbone must run in it. Prints a Markdown table.
"""

import os
from collections.abc import Callable
from pathlib import Path

import pennylane as qml
import polars as pl
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy, pad
from torchvision.models import ResNet18_Weights, resnet18

from qtlbench import QuantumLayer
from qtlbench.featurize.readers.builtin import read_built_in

EPOCHS, BATCH, DEPTH, SEEDS = 30, 4, 6, 6

sources = Path(folder) if (folder := os.environ.get("QTL_SOURCES")) else None
examples = read_built_in("ants-bees", sources, Path("data/features/downloads")).examples
prepare = ResNet18_Weights.IMAGENET1K_V1.transforms()
images = torch.stack([prepare(Image.open(example.content).convert("RGB")) for example in examples])
labels = torch.tensor([int(example.label == "bees") for example in examples])
training = torch.tensor([example.split == "train" for example in examples])
backbone = resnet18()
backbone.load_state_dict(load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")))
backbone.fc = torch.nn.Identity()
backbone.to(memory_format=torch.channels_last)


@torch.no_grad()
def features(rows: torch.Tensor, batch_statistics: bool = False) -> torch.Tensor:
    backbone.train(batch_statistics)
    return torch.cat([backbone(images[batch]) for batch in rows.split(BATCH)])


torch.manual_seed(0)
train, held_out = training.nonzero()[:, 0], (~training).nonzero()[:, 0]
orders = [train[torch.randperm(len(train))] for _ in range(EPOCHS)]
fixed = features(torch.arange(len(images)))
cached = [(fixed[order], fixed[held_out]) for order in orders]
# Training mode also moves the running statistics, which the held-out images then meet.
live = [(features(order, batch_statistics=True), features(held_out)) for order in orders]


def circuit(inputs: torch.Tensor, weights: torch.Tensor) -> list:
    wires = range(weights.shape[1])
    qml.AmplitudeEmbedding(inputs, wires, normalize=True)
    for layer in weights:
        for wire in [*wires[:-1:2], *wires[1:-1:2]]:
            qml.CNOT([wire, wire + 1])
        for wire in wires:
            qml.RY(layer[wire], wire)
    return [qml.expval(qml.Z(wire)) for wire in wires]


def trailing(rows: torch.Tensor, size: int, value: float = 0.0) -> torch.Tensor:
    return pad(rows, (0, size - rows.shape[1]), value=value)


def interleaved(rows: torch.Tensor, size: int) -> torch.Tensor:
    return pad(rows[..., None], (0, size // rows.shape[1] - 1)).flatten(1)


def best_epoch(
    qubits: int, seed: int, epochs: list = cached, padded: Callable = trailing, shuffle: bool = False
) -> dict:
    torch.manual_seed(seed)
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=qubits))
    layer = QuantumLayer(qnode, {"weights": (DEPTH, qubits)}, lambda angles: angles.normal_(std=0.01))
    head = torch.nn.Sequential(layer, torch.nn.Linear(qubits, 2))
    taught = labels.index_put([train], labels[train[torch.randperm(len(train))]]) if shuffle else labels
    optimizer = torch.optim.Adam(head.parameters(), 4e-4)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 10, 0.1)
    truth, scores = labels[held_out], []
    for order, (rows, new_rows) in zip(orders, epochs, strict=True):
        for batch, answers in zip(rows.split(BATCH), taught[order].split(BATCH), strict=True):
            optimizer.zero_grad()
            cross_entropy(head(padded(batch, 2**qubits)), answers).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            logits = head(padded(new_rows, 2**qubits))
        scores.append(
            {
                "accuracy": (logits.argmax(1) == truth).float().mean().item(),
                "loss": cross_entropy(logits, truth).item(),
                "auroc": roc_auc_score(truth, logits[:, 1] - logits[:, 0]),
            }
        )
    return max(scores, key=lambda score: score["accuracy"])


CHANGES = {
    "none": {},
    "BatchNorm in training mode": {"epochs": live},
    "zeros between the features": {"padded": interleaved},
    "padding with 0.1": {"padded": lambda rows, size: trailing(rows, size, 0.1)},
    "shuffled training labels": {"shuffle": True},
}
print("| change | qubits | accuracy | lowest | highest | loss | AUROC |\n|---|---|---|---|---|---|---|")
for name, change in CHANGES.items():
    for qubits in (12, 16):
        runs = pl.DataFrame(best_epoch(qubits, seed, **change) for seed in range(SEEDS))
        accuracy = runs["accuracy"]
        figures = accuracy.mean(), accuracy.min(), accuracy.max(), runs["loss"].mean(), runs["auroc"].mean()
        print(f"| {name} | {qubits} |", *(f"{figure:.3f} |" for figure in figures), flush=True)
