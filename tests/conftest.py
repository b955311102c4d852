import shutil

import pytest
from host import own_host
from studies import Project

from qtlbench.featurize.hub import cap_hub_timeout

cap_hub_timeout()  # some tests fetch their references with transformers itself


@pytest.fixture
def project(tmp_path):
    """A study with its features and no runs."""
    return Project.create(tmp_path / "project").with_features()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The same study after `qtl run`, which every other way to sweep it must equal. Do not change it."""
    done = Project.create(tmp_path_factory.mktemp("undisturbed"))
    done.output = done.qtl("run", "--cluster", "none", "--workers", 1)
    return done


@pytest.fixture
def swept(undisturbed, tmp_path):
    """A copy of that study to change."""
    return Project(shutil.copytree(undisturbed.folder, tmp_path / "swept"))


@pytest.fixture
def host():
    with own_host() as machine:
        yield machine
