import pytest

from qtlbench.analysis.report import Report
from qtlbench.analysis.settings import ReportSettings

from .samples import awkward_study


@pytest.fixture(scope="session")
def awkward():
    return awkward_study()


@pytest.fixture(scope="session")
def folder(awkward, tmp_path_factory):
    return Report(awkward, ReportSettings(published="mrpc")).save(tmp_path_factory.mktemp("report")).parent
