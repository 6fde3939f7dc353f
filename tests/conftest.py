"""Fixtures and settings for all tests."""

import os
import signal

import pytest
from hypothesis import settings

import cosim
from support import DATA_DIRECTORY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Set `COSIM_CACHE` to a temporary directory that all xdist workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COSIM_CACHE", str(cache_directory))
        yield cache_directory


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    """Keep default output directories out of the repository."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """The directory of the real networks. The test is skipped if it does not exist."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the real networks in ../shared/data are absent")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def luxembourg(data):
    """The network of Luxembourg."""
    return cosim.Network.read(data / "luxembourg" / "luxembourg.net.xml.gz")


@pytest.fixture(scope="session")
def grid_file(tmp_path_factory):
    """The network file of a grid of 5 by 5 junctions with signals, and no traffic."""
    from cosim.sumo import binaries

    path = tmp_path_factory.mktemp("grid") / "grid.net.xml"
    options = "--grid --grid.number 5 --grid.length 120 --tls.set B1,C2,D3 --rand.random-lanenumber --seed 1"
    binaries.run_program("netgenerate", [*options.split(), "--output-file", path])
    return path


@pytest.fixture(scope="session")
def grid(grid_file):
    """The network in `grid_file`."""
    return cosim.Network.read(grid_file)
