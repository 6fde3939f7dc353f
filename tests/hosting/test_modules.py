"""An `AgentSpec` executes the sources that it was parsed from."""

import importlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cosim.hosting.spec import parse_spec
from cosim.io import files

SOURCES = {
    "agent.py": """
import cosim
import eager_module
lazy import lazy_module

class Agent(cosim.Agent):
    @staticmethod
    def get_values():
        from regular_package import nested
        from namespace_package.inner import VALUE
        return [eager_module.VALUE, lazy_module.VALUE, nested.VALUE, VALUE, __file__, nested.__file__]
""",
    "eager_module.py": "VALUE = 1",
    "lazy_module.py": "VALUE = 2",
    "regular_package/__init__.py": "",
    "regular_package/nested.py": "from .constants import VALUE",
    "regular_package/constants.py": "VALUE = 3",
    "namespace_package/inner.py": "VALUE = 4",
}


@pytest.fixture
def directory(tmp_path):
    for name, text in SOURCES.items():
        path = tmp_path / "source" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "source"


def get_expected_values(directory):
    return [1, 2, 3, 4, str(directory / "agent.py"), str(directory / "regular_package/nested.py")]


def test_edits_after_parsing_have_no_effect(directory):
    spec = parse_spec(f"{directory}/agent.py:Agent")
    assert spec.source_checksums == {directory / name: files.compute_checksum(directory / name) for name in SOURCES}
    for name in SOURCES:
        (directory / name).write_text("VALUE = 99")
    assert spec.agent_class.get_values() == get_expected_values(directory)


def test_another_process_needs_no_source_file(directory):
    Path("spec.pickle").write_bytes(pickle.dumps(parse_spec(f"{directory}/agent.py:Agent")))
    shutil.rmtree(directory)
    code = "import pickle; print(pickle.load(open('spec.pickle', 'rb')).agent_class.get_values())"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == str(get_expected_values(directory))


def test_reload_reads_the_current_file(directory):
    parse_spec(f"{directory}/agent.py:Agent")
    (directory / "eager_module.py").write_text("VALUE = 99")
    assert importlib.reload(sys.modules["eager_module"]).VALUE == 99
