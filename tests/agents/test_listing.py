"""The command `cosim agents`."""

import re

from cosim.hosting.options import get_options
from cosim.hosting.spec import get_registry
from support import ROOT, run_cli

EXAMPLE_SPEC = f"{ROOT}/agents/examples/cautious.py:Cautious"


def test_lists_every_name_option_and_default():
    entries = dict(re.findall(r"^(\S+)\n((?:    .*\n)+)", run_cli("agents").stdout, re.MULTILINE))
    assert set(entries) == set(get_registry())
    for name, entry_point in get_registry().items():
        assert set(re.findall(r"(\w+)=\S", entries[name])) == set(get_options(entry_point.load()))
    plain_text, informed_text = entries["tets-rf"].split("With informed=true")
    assert {"trees=100", "depth=6", "opening=10", "informed=false", "window=none"} <= set(plain_text.split())
    assert "opening=0" in informed_text.split()


def test_manual_names_every_agent_and_option():
    manual = (ROOT / "docs" / "agents.md").read_text()
    names = set(get_registry())
    for name, entry_point in get_registry().items():
        if name != "pooled":
            names.update(get_options(entry_point.load()))
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_describes_and_checks_an_agent_file():
    assert "caution=0.2" in run_cli("agents", EXAMPLE_SPEC).stdout
    assert "no problem" in run_cli("agents", "--check", EXAMPLE_SPEC).stdout


def test_failed_check_exits_with_code_1(tmp_path):
    (tmp_path / "mine.py").write_text("import cosim\nclass Incomplete(cosim.Agent): pass\n")
    assert "`costs(trip)`" in run_cli("agents", "--check", "mine.py:Incomplete", expected_exit_code=1).stderr


def test_misspelled_name_suggests_the_closest_match():
    assert "Did you mean 'teucb-xgb'?" in run_cli("agents", "teucb-xbg", expected_exit_code=2).stderr
    assert "Did you mean 'depth'?" in run_cli("agents", "tets-rf:dept=3", expected_exit_code=2).stderr
