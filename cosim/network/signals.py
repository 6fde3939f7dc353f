"""The mean wait at each link of a signal, estimated from its programs."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from cosim.io import xml
from cosim.io.clock import DAY, parse_sumo_time

TAGS = ("tlLogic", "WAUT", "wautJunction")
CLOSED_STATES = "ruyY"  # red, red-yellow, yellow
UNTIMED_TYPES = ("off", "rail_signal", "rail_crossing")
OFF = "off"  # the program that SUMO provides for every signal

type Phase = tuple[float, str]  # duration in seconds, link states
type Cycle = list[Phase]


@dataclass(frozen=True)
class _Program:
    rings: list[Cycle]  # concurrent cycles of equal duration; only a NEMA controller has two

    def get_wait(self, link: int) -> float:
        """Compute the mean wait for a uniformly random arrival.

        Args:
            link: The link's index in the signal's states.

        Returns:
            The sum of the squared red intervals, over twice the cycle time.
        """
        green_intervals: list[tuple[float, float]] = []
        cycle_time = 0.0
        for ring in self.rings:
            cycle_time = 0.0
            for duration, states in ring:
                if states[link] not in CLOSED_STATES:
                    green_intervals.append((cycle_time, cycle_time + duration))
                cycle_time += duration
        if not green_intervals or not cycle_time:
            return cycle_time / 2
        green_intervals.sort()
        green_until = max(end for _, end in green_intervals) - cycle_time
        squared_red_sum = 0.0
        for start, end in green_intervals:
            squared_red_sum += max(start - green_until, 0) ** 2
            green_until = max(green_until, end)
        return squared_red_sum / (2 * cycle_time)


@dataclass
class SignalPrograms:
    """The signal programs of a network and its additional files, and the WAUTs that switch between them."""

    _programs: dict[tuple[str, str], _Program] = field(default_factory=dict)  # by signal id and program id
    _last_loaded: dict[str, str] = field(default_factory=dict)  # program id by signal id
    _waut_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    _waut_ids: dict[str, str] = field(default_factory=dict)  # by signal id

    def add_element(self, element: xml.Element) -> None:
        """Read one element. Elements must come in the order in which SUMO loads them.

        Args:
            element: An element with one of `TAGS`.
        """
        if element.tag == "WAUT":
            self._waut_shares[element.get("id")] = _compute_program_shares(element)
            return
        if element.tag == "wautJunction":
            self._waut_ids[element.get("junctionID")] = element.get("wautID")
            return
        signal = element.get("id")
        program = element.get("programID", "")
        phases = element.findall("phase")
        if program == OFF or element.get("type") in UNTIMED_TYPES:
            self._last_loaded[signal] = OFF
        elif phases:  # without phases, the element only changes the offset or parameters of a loaded program
            rings = _build_nema_rings(element) if element.get("type") == "NEMA" else [_build_cycle(phases)]
            self._programs[signal, program] = _Program(rings)
            self._last_loaded[signal] = program

    def get_wait(self, signal: str, link: int) -> float | None:
        """Estimate the mean wait of a vehicle that finds no queue.

        Args:
            signal: The signal's id.
            link: The link's index in the signal's states.

        Returns:
            Seconds, averaged over the day if a WAUT switches programs. None if no timed program ever runs.
        """
        shares = self._waut_shares.get(self._waut_ids.get(signal, ""), {self._last_loaded.get(signal, OFF): 1.0})
        waits = [
            share * self._programs[signal, program].get_wait(link)
            for program, share in shares.items()
            if (signal, program) in self._programs
        ]
        return sum(waits) if waits else None


def _build_cycle(phases: list[xml.Element]) -> Cycle:
    """List the phases that repeat. Where `next` lists alternatives, they are taken in rotation."""
    successors = [
        [int(index) for index in phase.get("next", "").split() if int(index) >= 0] or [(position + 1) % len(phases)]
        for position, phase in enumerate(phases)
    ]
    is_static = phases[0].getparent().get("type", "static") == "static"
    rotations = [0] * len(phases)
    first_visits: dict[tuple[int, ...], int] = {}
    sequence: Cycle = []
    index = 0
    while (index, *rotations) not in first_visits:
        first_visits[index, *rotations] = len(sequence)
        phase = phases[index]
        duration = parse_sumo_time(phase.get("duration"))
        next_index = successors[index][rotations[index]]
        if not is_static:  # a static program ignores minDur, maxDur and all alternatives but the first
            duration = max(duration, _read_duration(phase, "minDur", duration))
            duration = min(duration, _read_duration(phase, "maxDur", duration))
            rotations[index] = (rotations[index] + 1) % len(successors[index])
        sequence.append((duration, phase.get("state")))
        index = next_index
    return sequence[first_visits[index, *rotations] :]


def _read_duration(phase: xml.Element, attribute: str, default: float) -> float:
    duration = parse_sumo_time(phase.get(attribute, "-1"))
    return duration if duration >= 0 else default  # -1 defers to a condition that is evaluated at run time


def _build_nema_rings(logic: xml.Element) -> list[Cycle]:
    """Build both rings of a NEMA controller, which ignores `duration`."""
    parameters = {parameter.get("key"): parameter.get("value") for parameter in logic.iterfind("param")}
    phases = {int(phase.get("name")): phase for phase in logic.iterfind("phase")}
    barriers = f"{parameters['barrierPhases']},{parameters.get('barrier2Phases') or parameters['coordinatePhases']}"
    barrier_numbers = [int(number) for number in barriers.split(",")]
    all_red = "r" * len(logic.find("phase").get("state"))
    max_recall = parameters.get("maxRecall", "").replace(",", " ").split()
    sides: list[list[Cycle]] = []  # for each ring, the phases before each of its two barriers
    for ring in range(2):
        numbers = [int(number) for number in parameters[f"ring{ring + 1}"].split(",") if int(number)]
        # The ring is rotated to end at its second barrier.
        last = len(numbers) - numbers[::-1].index(barrier_numbers[2 + ring])
        numbers = numbers[last:] + numbers[:last]
        split = numbers.index(barrier_numbers[ring]) + 1
        sides.append(
            [
                [part for number in side for part in _expand_nema_phase(phases[number], all_red, max_recall)]
                for side in (numbers[:split], numbers[split:])
            ]
        )
    rings: list[Cycle] = [[], []]
    for concurrent in zip(*sides, strict=True):
        durations = [sum(duration for duration, _ in side) for side in concurrent]
        for cycle, side, duration in zip(rings, concurrent, durations, strict=True):
            if side:  # the rings cross a barrier together, so the shorter one holds its last green
                side.insert(-1, (max(durations) - duration, side[-2][1]))
            cycle += side or [(max(durations), all_red)]
    return rings


def _expand_nema_phase(phase: xml.Element, all_red: str, max_recall: list[str]) -> Cycle:
    green = _read_duration(phase, "maxDur", parse_sumo_time(phase.get("duration")))
    if phase.get("name") not in max_recall:  # the traffic, which is unknown here, decides where in its range it ends
        green = (green + _read_duration(phase, "minDur", green)) / 2
    clearance = _read_duration(phase, "yellow", 0) + _read_duration(phase, "red", 0)
    return [(green, phase.get("state")), (clearance, all_red)]


def _compute_program_shares(waut: xml.Element) -> dict[str, float]:
    """Compute the fraction of the first day, or of the WAUT's period, for which each program runs."""
    period = parse_sumo_time(waut.get("period", "0"))
    reference = parse_sumo_time(waut.get("refTime", "0"))
    horizon = period if period > 0 else DAY
    switches = [
        (reference + parse_sumo_time(switch.get("time")), switch.get("to")) for switch in waut.iterfind("wautSwitch")
    ]
    first_program = waut.get("startProg")
    if period > 0 and switches:
        switches = sorted((time % period, program) for time, program in switches)
        first_program = switches[-1][1]
    shares: defaultdict[str, float] = defaultdict(float)
    for (start, program), (end, _) in pairwise([(0.0, first_program), *switches, (horizon, "")]):
        if start < min(end, horizon):
            shares[program] += (min(end, horizon) - start) / horizon
    return shares
