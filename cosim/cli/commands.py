"""The list of commands, and the options that exist only on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from cosim.cli.settings_command import SettingsCommand
from cosim.errors import UserError
from cosim.run.option import Option, declare_option
from cosim.run.option_types import TextList
from cosim.run.settings import (
    LiveSettings,
    OutputSettings,
    RecordSettings,
    ReplaySettings,
    ServeSettings,
    StudyKeys,
    StudySettings,
)
from cosim.run.settings_base import Settings


class DemoSettings(OutputSettings):
    """The options of `cosim demo`."""

    @classmethod
    def get_options(cls) -> dict[str, Option[Any, Any]]:
        """Return the one option that the demo shares with `cosim live`."""
        return {"out": OutputSettings.out}


class StudyCommandSettings(StudySettings):
    """The options of `cosim study`."""

    dry_run: Option[bool, bool] = declare_option("Check the study and list its jobs, but run none.", default=False)

    @classmethod
    def get_options(cls) -> dict[str, Option[Any, Any]]:
        """Return the options, without the file's keys that have no flag."""
        keys = StudyKeys.get_options()
        options = super().get_options()
        return {name: option for name, option in options.items() if option.is_study_flag or name not in keys}


class ReportSettings(Settings):
    """The options of `cosim report`."""

    directory: Option[str | Path, Path] = declare_option(
        "The output directory of a run or study, finished or not.", kw_only=False, metavar="DIR"
    )


class AgentListSettings(Settings):
    """The options of `cosim agents`."""

    specs: Option[Sequence[str], TextList] = declare_option(
        "An agent: NAME or FILE.py:Class.",
        default=(),
        default_description="all installed agents",
        kw_only=False,
        metavar="SPEC",
        cli_syntax="repeated",
    )
    check: Option[bool, bool] = declare_option("Test these agents for common errors, without SUMO.", default=False)

    def _check_conflicts(self) -> None:
        if self.check and not self.specs:
            raise UserError("Name the agent to check: cosim agents --check FILE.py:Class")


class CommandGroup(click.Group):
    """A group that lists its commands in the order in which they were added."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names.

        Args:
            ctx: The click context.
        """
        return list(self.commands)


def create_command_group() -> click.Group:
    """Return the `cosim` command with its subcommands. No handler is imported."""
    commands = [
        SettingsCommand(
            "demo",
            DemoSettings,
            "cosim.cli.live:run_demo_command",
            "Run five agents live in a generated town, on three mornings.",
        ),
        SettingsCommand(
            "live",
            LiveSettings,
            "cosim.cli.live:run_live_command",
            "Drive probes (extra cars) through SUMO while their agents learn.",
        ),
        SettingsCommand(
            "record",
            RecordSettings,
            "cosim.cli.record:run_record_command",
            "Record every vehicle's edge times, for replay.",
        ),
        SettingsCommand(
            "replay",
            ReplaySettings,
            "cosim.cli.replay:run_replay_command",
            "Run agents on recorded or synthetic traffic, with exact regret.",
        ),
        SettingsCommand(
            "study",
            StudyCommandSettings,
            "cosim.cli.study:run_study_command",
            "Run many agents, worlds, pairs and seeds from one file. The same command resumes the study.",
        ),
        SettingsCommand(
            "report",
            ReportSettings,
            "cosim.cli.report:run_report_command",
            "Write the report again, with PDF figures and LaTeX tables. Trips without a score are scored first.",
        ),
        SettingsCommand(
            "agents",
            AgentListSettings,
            "cosim.cli.agents:run_agents_command",
            "List the agents with their options and defaults, or check your own.",
        ),
        SettingsCommand(
            "agent",
            ServeSettings,
            "cosim.cli.agent:run_agent_command",
            "Serve an agent to one run over MQTT. The run selects it with --agent remote:name=NAME.\n\n"
            "COSIM_BROKER_PASSWORD holds the password, and COSIM_BROKER_CA the path of a private CA's certificate.",
        ),
    ]
    group = CommandGroup(
        "cosim",
        commands,
        help="Bandit agents that learn routes in a live SUMO simulation, or in a replay of one.",
        context_settings={"max_content_width": 120},
    )
    add_version_option = click.version_option(package_name="bandit-cosim", message="%(prog)s %(version)s")
    return add_version_option(group)
