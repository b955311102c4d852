import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qtlbench.featurize.readers.sources import read_source
from qtlbench.featurize.settings import DataSettings
from qtlbench.featurize.splitting.splits import split_corpus


@pytest.fixture
def public_data():
    if not os.environ.get("QTL_SOURCES"):
        pytest.skip("needs the public data: set QTL_SOURCES")
    return Path(os.environ["QTL_SOURCES"])


@pytest.fixture
def dealt_from(tmp_path):
    """Reads and splits a source, stopping short of any backbone."""

    def read(source, vectors=False, sources=None, **settings):
        data = DataSettings(source=str(source), **settings)
        return split_corpus(read_source(data, vectors, sources, tmp_path / "downloads"), data)

    return read


@pytest.fixture(scope="session")
def tiny_bert():
    return "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture
def reviews_csv(tmp_path):
    rows = [f"review {n} was {'fine ' * (n % 7)}indeed,{['bad', 'good'][n % 2]}\n" for n in range(40)]
    path = tmp_path / "reviews.csv"
    path.write_text("text,label\n" + "".join(rows))
    return path


@pytest.fixture
def vectors_npz(tmp_path):
    path = tmp_path / "vectors.npz"
    np.savez(path, features=np.random.default_rng(0).normal(size=(60, 5)), label=np.arange(60) % 3)
    return path


@pytest.fixture
def save_pictures():
    """Fills each of the folders with different small images."""
    generator = np.random.default_rng(0)

    def save(root, *folders, count=4):
        for folder in folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                pixels = generator.integers(0, 256, (40, 48, 3), np.uint8)
                Image.fromarray(pixels).save(root / folder / f"{number}.png")
        return root

    return save
