"""Scenarios that are fetched once with git, at a pinned commit, into the cache."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cosim.errors import UserError, suggest_names
from cosim.io import cache, files


@dataclass(frozen=True)
class GitSource:
    """The location of a scenario in a git repository."""

    repository: str
    commit: str
    subdirectory: str
    configs: list[str]  # the stems of the `.sumocfg` files in `subdirectory`; the first is the default

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """Create a source from a scenario's TOML file.

        Args:
            description: The file's keys `repository`, `commit`, `directory` and `configs`.

        Returns:
            The source.
        """
        return cls(description["repository"], description["commit"], description["directory"], description["configs"])


def fetch_scenario(source: GitSource, config: str = "") -> Path:
    """Fetch a scenario unless it is already in the cache.

    Args:
        source: The repository, commit and subdirectory.
        config: One of `source.configs`, by default the first.

    Returns:
        The path of that `.sumocfg` file.
    """
    config = config or source.configs[0]
    if config not in source.configs:
        raise UserError(f"The scenario has no config {config!r}. {suggest_names(config, source.configs)}")

    def build_entry(directory: Path) -> None:
        if not shutil.which("git"):
            raise UserError(f"Fetching {source.repository} needs git. Install it.")
        _run_git(source, directory, "init")
        _run_git(source, directory, "fetch", "--depth=1", source.repository, source.commit)
        _run_git(source, directory, "checkout", source.commit, "--", source.subdirectory)
        shutil.rmtree(directory / ".git")

    entry = cache.get_or_build("fetched", files.compute_digest(source.commit, source.subdirectory), build_entry)
    return entry / source.subdirectory / f"{config}.sumocfg"


def _run_git(source: GitSource, directory: Path, *arguments: str) -> None:
    process = subprocess.run(
        ["git", f"--git-dir={directory / '.git'}", f"--work-tree={directory}", *arguments],
        cwd=directory,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode:
        raise UserError(
            f"Cannot fetch {source.repository}: {' '.join(process.stderr.split())} "
            "Check the connection, or give the .sumocfg of a copy."
        )
