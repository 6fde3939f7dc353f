"""A scenario's SUMO options and input files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from cosim.io import files, xml
from cosim.io.clock import parse_sumo_time
from cosim.network.graph import Network
from cosim.sumo import references
lazy from cosim.sumo import binaries, config
lazy from cosim.traffic.testbed import create_testbed_network


@dataclass(frozen=True)
class Scenario:
    """A network, and the SUMO options that simulate it.

    After `relocate`, `net`, `config` and the options name the copies. `checksums`, `map_references` and
    `route_references` still describe the original files, and `locate` gives the copy of each.
    """

    name: str
    net: Path | None  # None for the testbed
    options: Mapping[str, str] = field(default_factory=dict)  # SUMO's, by full name and with absolute paths
    config: Path | None = None
    command_line_options: Mapping[str, str] = field(default_factory=dict)  # the subset from the command line
    config_checksum: str | None = None  # from before `options` were read
    original: Scenario | None = None  # the scenario that `relocate` was called on
    copies: Mapping[Path, Path] = field(default_factory=dict)  # unmodified, by original path

    def get_paths(self, option: str) -> tuple[Path, ...]:
        """Get the files that an option names.

        Args:
            option: SUMO's full name for it.

        Returns:
            The paths, or none if the option is not set.
        """
        return tuple(Path(name) for name in self.options.get(option, "").split(",") if name)

    def get_time(self, option: str) -> float | None:
        """Get the value of a time option.

        Args:
            option: SUMO's full name for it.

        Returns:
            Seconds, or None if the option is not set. SUMO treats a negative time as not set.
        """
        seconds = parse_sumo_time(self.options.get(option, "-1"))
        return seconds if seconds >= 0 else None

    def is_enabled(self, option: str) -> bool:
        """Read a Boolean option that is off by default.

        Args:
            option: SUMO's full name for it.

        Returns:
            Its value.
        """
        return option in self.options and self.options[option].lower() in config.TRUE_VALUES

    @property
    def default_world(self) -> Literal["kde", "testbed"]:
        """The traffic model of a replay that names none."""
        return "kde" if self.net else "testbed"

    @property
    def step_length(self) -> float:
        """The seconds between two simulation steps."""
        return self.get_time("step-length") or 1.0

    @cached_property
    def begin(self) -> float:
        """The time of SUMO's first step: that of the loaded state, else the `begin` option, else 0."""
        states = self.get_paths("load-state")
        if states:
            return parse_sumo_time(xml.read_root(states[0]).get("time", "0"))
        return self.get_time("begin") or 0.0

    @cached_property
    def map_references(self) -> references.References:
        """The network and the additional files, with all that they refer to."""
        if self.original:
            return self.original.map_references
        return references.scan_files(filter(None, (self.net, *self.get_paths("additional-files"))))

    @cached_property
    def route_references(self) -> references.References:
        """The route files, with all that they refer to."""
        if self.original:
            return self.original.route_references
        return references.scan_files(files.require_file(path, "route file") for path in self.get_paths("route-files"))

    @property
    def map_files(self) -> tuple[Path, ...]:
        """The files that the network and its signal programs are read from."""
        return tuple(self.map_references.checksums)

    @cached_property
    def checksums(self) -> dict[Path, str]:
        """The checksum of every file that SUMO opens."""
        if self.original:
            return self.original.checksums
        checksums = {self.config: self.config_checksum or files.compute_checksum(self.config)} if self.config else {}
        checksums |= self.map_references.checksums | self.route_references.checksums
        for option in config.INPUTS:
            for path in self.get_paths(option):
                if path not in checksums and path.is_file():  # SUMO reports a missing file, if it needs that file
                    checksums[path] = files.compute_checksum(path)
        return checksums

    @property
    def all_files(self) -> tuple[Path, ...]:
        """Every file that SUMO opens."""
        return tuple(self.checksums)

    @property
    def fingerprint(self) -> str:
        """A digest of all that decides the simulation: file contents, options and SUMO's version."""
        values = sorted((name, value) for name, value in self.options.items() if not config.is_file_option(name))
        return files.compute_digest(list(self.checksums.values()), values, binaries.get_version())

    def read_network(self, vclass: str = "passenger") -> Network:
        """Read the network, with the signal programs of the additional files.

        Args:
            vclass: The vehicle class whose permissions decide the edges and turns.

        Returns:
            The network.
        """
        if not self.net:
            return create_testbed_network()
        signals_off = self.is_enabled("tls.all-off")
        return Network.read(self.net, self.get_paths("additional-files"), vclass, signals_off=signals_off)

    def locate(self, path: Path) -> Path:
        """Get the file that holds an input's content.

        Args:
            path: A key of `checksums`.

        Returns:
            Its unmodified copy if the scenario is relocated, else `path`.
        """
        return self.copies.get(path, path)

    def relocate(self, locate: Callable[[Path], Path], directory: Path) -> Self:
        """Create the same scenario on copies of its inputs. No original is opened once `checksums` has been read.

        Args:
            locate: Maps each key of `checksums` to a copy of that file, in any directory.
            directory: Receives the configuration, and a rewritten copy of each file that contains paths.

        Returns:
            A scenario with the same `fingerprint`, and the same names and destinations of outputs.
        """
        directory = directory.absolute()
        copies = {path: locate(path).absolute() for path in self.checksums}
        relocated = replace(self, original=self, copies=copies)
        inputs = {name: relocated._relocate_inputs(name, directory) for name in self.options.keys() & config.INPUTS}
        options = {**self.options, **inputs}
        config_path = None
        if self.config:
            config_path = directory / self.config.name
            config.write_config(config_path, options, self.config.parent)
        return replace(
            relocated,
            net=self.net and Path(inputs.get("net-file") or relocated._relocate_input(self.net, directory)),
            options=options,
            config=config_path,
            command_line_options={name: options[name] for name in self.command_line_options},
        )

    def _relocate_inputs(self, option: str, directory: Path) -> str:
        return ",".join(str(self._relocate_input(path, directory)) for path in self.get_paths(option))

    def _relocate_input(self, path: Path, directory: Path) -> Path:
        targets = self.map_references.targets | self.route_references.targets
        return references.relocate_file(path, directory, targets, self.locate, rename_output=Path)
