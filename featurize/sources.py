"""Chooses the reader for data.source."""

from pathlib import Path

from qtlbench.featurize.builtin import read_built_in
from qtlbench.featurize.columns import read_tables
from qtlbench.featurize.examples import Corpus
from qtlbench.featurize.formats import open_table
from qtlbench.featurize.settings import BUILT_IN, DataSettings


def read_source(data: DataSettings, vectors: bool, sources: Path | None, downloads: Path) -> Corpus:
    if data.source in BUILT_IN:
        return read_built_in(data.source, sources, downloads)
    return read_tables([(None, open_table(Path(data.source), data))], data, "vector")
