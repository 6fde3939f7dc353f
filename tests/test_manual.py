"""The manual's commands run, and its links resolve."""

import re
import shlex

import pytest

from cosim.cli.commands import create_command_group
from roads import format_random_trips, write_config
from support import ROOT, run_cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def find_commands(page, language):
    lines = "".join(find_code_blocks(page, language)).replace("\\\n", " ").splitlines()
    matches = [re.match(r"(?:\$ )?(?:\.venv/bin/)?cosim (.*?)(?: &)?$", line) for line in lines]
    return [shlex.split(match[1], comments=True) for match in matches if match]


@pytest.fixture
def city_config(tmp_path, grid_file):
    write_config(tmp_path, grid_file, format_random_trips(grid_file, 300, 0, 1800)).rename(tmp_path / "city.sumocfg")


@pytest.mark.parametrize("name", ["README.md", "docs/live.md", "docs/replay.md"])
def test_commands_run(city_config, name):
    commands = find_commands(ROOT / name, "sh")
    assert commands
    for arguments in commands:
        run_cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_flags_exist(page):
    group = create_command_group()
    for name, *arguments in find_commands(page, r"\w*"):
        cosim_arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
        used_flags = {argument.partition("=")[0] for argument in cosim_arguments if re.match(r"--[a-z]", argument)}
        assert used_flags <= {flag for parameter in group.commands[name].params for flag in parameter.opts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked_path = page.parent / target if target else page
        assert linked_path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked_path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_python_page_runs_in_a_notebook_kernel(city_config, tmp_path):
    from jupyter_client.manager import start_new_kernel

    cells = [*find_code_blocks(ROOT / "docs/python.md", "python"), "assert set(live.status) == {'arrived'}"]
    manager, client = start_new_kernel(cwd=tmp_path, extra_arguments=["--HistoryManager.enabled=False"])
    try:
        for cell in cells:
            reply = client.execute_interactive(cell, timeout=300)["content"]
            assert reply["status"] == "ok", reply["traceback"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert (tmp_path / "regret.pdf").stat().st_size
