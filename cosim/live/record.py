"""`cosim record`: every vehicle's edge times, from a simulation or from its vehroute output."""

import math
from pathlib import Path

from cosim.errors import UserError, suggest_names
from cosim.io import files
from cosim.io.interrupts import allow_interrupts, handle_interrupts
from cosim.io.progress import NULL_PROGRESS, Progress
from cosim.run.executor import execute_jobs
from cosim.run.settings import RecordSettings
from cosim.scenario.resolve import open_simulation
from cosim.sumo import finished_run
from cosim.sumo.demand import get_probe_type, read_demand
from cosim.sumo.recorder import RecordingJob, RecordingResult, convert_vehroutes, record_simulation
from cosim.sumo.vehroutes import VehrouteReader


def create_recording(settings: RecordSettings, progress: Progress = NULL_PROGRESS) -> RecordingResult:
    """Simulate the scenario, or read a vehroute file, and write the recording atomically.

    Args:
        settings: The options of `cosim record`.
        progress: Receives stages and notes.

    Returns:
        The recording's path and counts.
    """
    if settings.out.exists():
        raise UserError(f"{settings.out} exists, and is never overwritten. Remove it, or choose another `out`.")
    with handle_interrupts():
        [(_, result)] = execute_jobs(_run_recording_job, [settings], progress=progress)
        if isinstance(result, BaseException):
            raise result
        return result


def _run_recording_job(settings: RecordSettings, progress: Progress) -> RecordingResult:
    with allow_interrupts():
        if settings.vehroutes:
            reader = _open_vehroutes(files.require_file(settings.vehroutes, "vehroute file"), settings, progress)
            progress.start_stage("Reading the vehicles' routes")
            return convert_vehroutes(reader, settings.out, {})
        scenario = open_simulation(settings.scenario, settings.sumo_options)
    job = RecordingJob(
        scenario, settings.out, settings.vtype, settings.begin, settings.end, settings.warmup, settings.seed
    )
    return record_simulation(job, progress)


def _open_vehroutes(path: Path, settings: RecordSettings, progress: Progress) -> VehrouteReader:
    """Create the reader for the vehroute output of a simulation that cosim did not run."""
    header = finished_run.read_header(path)
    log = finished_run.read_log(files.require_file(settings.log, "log"), header) if settings.log else None
    if settings.is_given("scenario"):
        scenario = open_simulation(settings.scenario, ())
        vclasses = read_demand(scenario).vclasses
        vclass = get_probe_type(scenario, settings.vtype).vclass
    else:
        vclasses = finished_run.read_vehicle_classes(path, header)
        if settings.vtype and settings.vtype not in vclasses:
            raise UserError(
                f"The inputs that {path} names define no vehicle type {settings.vtype!r}. "
                f"{suggest_names(settings.vtype, vclasses)} "
                "Or name the scenario: cosim record SCENARIO --vehroutes FILE."
            )
        vclass = vclasses[settings.vtype] if settings.vtype else "passenger"
    if header and header.get("vehroute-output.write-unfinished") != "true":
        progress.show_note(
            "SUMO ran without --vehroute-output.write-unfinished. Vehicles that never arrived are not in the file, "
            "so a road that stayed blocked looks free."
        )
    return VehrouteReader(
        path,
        log.teleports if log else None,
        vclass=vclass,
        end_time=log.end_time if log else None,
        teleport_timeout=math.inf if log else finished_run.get_teleport_timeout(header),
        header=header,
        vclasses=vclasses,
    )
