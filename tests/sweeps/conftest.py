import shutil

import pytest
from studies import SMALL, Project

# As many runs and trials as SMALL, for tests in which a worker need not load a simulator.
CLASSICAL = SMALL.replace('["classical", "ry"]', '"classical"').replace('"2-4"', '"2-7"')


@pytest.fixture(scope="session")
def classical_done(tmp_path_factory):
    """A study without circuits, and its runs. Do not change it."""
    return Project.create(tmp_path_factory.mktemp("classical"), CLASSICAL).trained()


@pytest.fixture
def classical(tmp_path):
    """That study with its features and no runs."""
    return Project.create(tmp_path / "classical", CLASSICAL).with_features()


@pytest.fixture
def classical_swept(classical_done, tmp_path):
    return Project(shutil.copytree(classical_done.folder, tmp_path / "swept"))
