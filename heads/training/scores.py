"""Scores of one model's logits on labelled examples."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import f1_score, matthews_corrcoef


class Scores(NamedTuple):
    probabilities: np.ndarray  # (rows, classes), float32
    loss: float
    accuracy: float
    f1: float  # of class 1 with two classes, macro with more
    mcc: float
    collapsed: bool


def score(logits: np.ndarray, labels: np.ndarray) -> Scores:
    logs = log_softmax(logits.astype(np.float64), axis=1)
    predicted = logits.argmax(axis=1)
    collapsed = len(np.unique(predicted)) == 1
    return Scores(
        probabilities=np.exp(logs).astype(np.float32),
        loss=float(-logs[np.arange(len(labels)), labels].mean()),
        accuracy=float((predicted == labels).mean()),
        f1=float(
            f1_score(labels, predicted, average="binary" if logs.shape[1] == 2 else "macro", zero_division=0)
        ),
        mcc=0.0 if collapsed else float(matthews_corrcoef(labels, predicted)),
        collapsed=collapsed,
    )
