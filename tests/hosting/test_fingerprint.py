"""Which source files belong to an agent."""

import sys
from pathlib import Path

from cosim.hosting import fingerprint, modules
from cosim.hosting.spec import parse_spec


def test_sources_are_the_transitive_local_imports(tmp_path):
    texts = {
        "agent.py": "import numpy, first\nfrom kit import second",
        "first.py": "def import_modules():\n    import broken, agent",
        "broken.py": "not python at all",
        "kit/__init__.py": "",
        "kit/second.py": "from . import third\nfrom .fourth import *",
        "kit/third.py": "",
        "kit/fourth.py": "",
    }
    Path("kit").mkdir()
    for name, text in (texts | {"unused.py": "", "kit/unused.py": ""}).items():
        Path(name).write_text(text)
    sources = modules.collect_sources(tmp_path / "agent.py")
    assert sorted(str(path.relative_to(tmp_path)) for path in sources) == sorted(texts)


def test_built_in_agent_consists_of_its_own_modules(monkeypatch):
    paths = set()

    def record_sources(*arguments):
        sources = modules.collect_sources(*arguments)
        paths.update(sources)
        return sources

    def get_file(name):
        return Path(sys.modules[parse_spec(name).agent_class.__module__].__file__)

    monkeypatch.setattr(fingerprint, "collect_sources", record_sources)
    fingerprint.compute_agent_fingerprint(parse_spec("ts"))
    assert get_file("ts") in paths
    assert "learner.py" in {path.name for path in paths}
    assert not {get_file("pooled"), get_file("neural-ucb")} & paths


def test_fingerprint_describes_the_sources_at_parse_time():
    Path("agent.py").write_text("import cosim, constants\nclass Agent(cosim.Agent): pass")
    Path("constants.py").write_text("FACTOR = 1")
    spec = parse_spec("agent.py:Agent")
    expected = fingerprint.compute_agent_fingerprint(spec)
    Path("constants.py").write_text("FACTOR = 2")
    assert fingerprint.compute_agent_fingerprint(spec) == expected
    assert fingerprint.compute_agent_fingerprint(parse_spec("agent.py:Agent")) != expected
