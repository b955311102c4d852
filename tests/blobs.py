"""Small labelled data for the tests of training."""

import numpy as np

from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.dataset import Dataset, Fold
from qtlbench.heads.training.protocol import Split, TrainingSettings

FEATURES, CLASSES = 7, 3


def blobs(rows, seed):
    labels = np.arange(rows) % CLASSES
    vectors = np.random.default_rng(seed).normal(size=(rows, FEATURES)) + 2 * np.eye(FEATURES)[labels]
    return Split(vectors.astype(np.float32), labels)


def dataset_of(train, validation, test, classes):
    vectors, labels = (np.concatenate(part) for part in zip(train, validation, test, strict=True))
    ends = np.cumsum([len(train.labels), len(validation.labels)])
    return Dataset(vectors, labels, classes, [Fold(*np.split(np.arange(len(labels)), ends))])


TRAIN, VALIDATION, TEST = blobs(43, 0), blobs(20, 1), blobs(30, 2)
DATA = dataset_of(TRAIN, VALIDATION, TEST, CLASSES)


def spec_of(name, qubits=3, **more):
    return HeadSpec(name, qubits, **{"depth": 2, "init_scale": 0.3, **more}).canonical()


def thesis(**given):
    return TrainingSettings(protocol="thesis", **given)


def fair(**given):
    return TrainingSettings(protocol="fair", **given)
