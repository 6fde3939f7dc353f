"""`cosim agent`."""

from cosim.bus.server import serve_agent
from cosim.cli.progress import ConsoleProgress
from cosim.run.settings import ServeSettings


def run_agent_command(settings: ServeSettings, progress: ConsoleProgress) -> None:
    """Serve an agent to one run, until the run ends.

    Args:
        settings: The command's options.
        progress: The display for notes.
    """
    route_count = serve_agent(
        settings.spec,
        broker=settings.broker,
        run=settings.run,
        name=settings.name,
        save=settings.save,
        deadline=settings.deadline,
        progress=progress,
    )
    print(f"The run has finished. Routes chosen: {route_count:,}.")
