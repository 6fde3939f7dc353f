"""The files that SUMO's XML files refer to: includes, definition files and outputs."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree

from cosim.errors import UserError
from cosim.io import cache, files, xml
from cosim.io.snapshot import verify_checksum

DETECTOR_TAGS = (
    *("inductionLoop", "e1Detector", "instantInductionLoop", "laneAreaDetector", "e2Detector"),
    *("entryExitDetector", "e3Detector", "edgeData", "laneData", "routeProbe", "vTypeProbe"),
)
# The attribute that holds a path, by tag.
XML_INPUTS = {"include": "href", "rerouter": "file", "variableSpeedSign": "file", "calibrator": "file"}
TEXT_INPUTS = {"edgeData": "edgesFile", "laneData": "edgesFile"}
OUTPUTS = dict.fromkeys(DETECTOR_TAGS, "file") | {"timedEvent": "dest", "calibrator": "output"}
ATTRIBUTES = {"xml": XML_INPUTS, "text": TEXT_INPUTS, "output": OUTPUTS}
TAGS = tuple(XML_INPUTS | OUTPUTS)
# The keys of the `<param>` elements whose value is an output of a vehicle's device. A `<tlLogic>` uses "file".
DEVICE_OUTPUT_KEYS = ("device.ssm.file", "device.toc.file")
REFERENCE_PATTERN = re.compile(
    f"<(?:{'|'.join(TAGS)})\\s|key=[\"'](?:file|{'|'.join(DEVICE_OUTPUT_KEYS)})[\"']".encode()
)
STREAM_NAMES = ("", "-", "stdout", "STDOUT", "stderr", "STDERR", "nul", "NUL", "/dev/null")
CACHE_VERSION = 2

type PathMapper = Callable[[Path], Path]
type Targets = dict[Path, dict[tuple[str, str], Path]]  # by file, then by a reference's kind and text


@dataclass(frozen=True)
class References:
    """The result of following every reference from some files."""

    checksums: dict[Path, str] = field(default_factory=dict)  # of each input, in the order of loading
    outputs: list[Path] = field(default_factory=list)
    definitions: list[Path] = field(default_factory=list)  # inputs that are XML
    targets: Targets = field(default_factory=dict)  # of the definitions that have references


def is_stream(name: str) -> bool:
    """Tell whether SUMO takes an output's name for a standard stream, the null device or a socket.

    Args:
        name: The value of an output option or attribute.

    Returns:
        True if the name is not a file's.
    """
    return name in STREAM_NAMES or bool(re.fullmatch(r"[^/]{2,}:\d+", name))


def scan_files(paths: Iterable[Path]) -> References:
    """Follow the references from XML files recursively. Each file is parsed once for its content, then cached.

    Args:
        paths: Network, route or additional files.

    Returns:
        The files that SUMO reads, those given included, and the files that they make it write.
    """
    references = References()

    def visit_file(path: Path, ancestors: tuple[Path, ...]) -> None:
        if path.resolve() in ancestors:
            raise UserError(f"{path} includes itself, directly or through another file. Remove that <include>.")
        if path in references.checksums:
            return
        references.checksums[path] = files.compute_checksum(path)
        references.definitions.append(path)
        for kind, name in _read_references(path, references.checksums[path]):
            # SUMO opens an `edgesFile` from the working directory.
            target = Path(name).absolute() if kind == "text" else path.parent / name
            references.targets.setdefault(path, {})[kind, name] = target
            if kind == "parameter":
                continue
            if kind == "output":
                references.outputs.append(target)
            elif not target.is_file():
                raise UserError(f"{path} refers to {target}, which does not exist. Check the path.")
            elif kind == "xml":
                visit_file(target, (*ancestors, path.resolve()))
            else:
                references.checksums[target] = files.compute_checksum(target)

    for path in paths:
        visit_file(path, ())
    return references


def relocate_file(path: Path, directory: Path, targets: Targets, locate: PathMapper, rename_output: PathMapper) -> Path:
    """Copy an XML file and those that it includes, with every reference replaced by an absolute path.

    An output that a `<param>` names keeps only its base name, since its directory need not exist beside the copy.

    Args:
        path: The file, by its original path.
        directory: The absolute path of the directory for the copies.
        targets: The `References.targets` of a scan that included `path`.
        locate: Maps an input's original path to the path from which it is read.
        rename_output: Maps an output's original path to its new path.

    Returns:
        The copy, or the located file itself if it has no references.
    """
    if path not in targets:
        return locate(path)
    with xml.open_file(locate(path)) as file:
        tree = etree.parse(file, etree.XMLParser(resolve_entities=False, huge_tree=True))
    for element in tree.iter(*TAGS, "param"):
        for kind, attribute in _list_path_attributes(element):
            target = targets[path][kind, element.get(attribute)]
            if kind == "xml":
                replacement = relocate_file(target, directory, targets, locate, rename_output)
            elif kind == "text":
                replacement = locate(target)
            elif kind == "output":
                replacement = rename_output(target)
            else:
                replacement = Path(target.name)
            element.set(attribute, str(replacement))
    copy = directory / files.compute_digest(str(path)) / path.name.removesuffix(".gz")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(etree.tostring(tree))
    return copy


def _list_path_attributes(element: xml.Element) -> list[tuple[str, str]]:
    """List the kind and the name of each attribute of `element` that holds a path."""
    if element.tag == "param":
        key = element.get("key")
        is_output = key in DEVICE_OUTPUT_KEYS or (key == "file" and element.getparent().tag == "tlLogic")
        candidates = [("parameter", "value")] if is_output and "/" in element.get("value", "") else []
    else:
        candidates = [(kind, names[element.tag]) for kind, names in ATTRIBUTES.items() if element.tag in names]
    return [(kind, attribute) for kind, attribute in candidates if not is_stream(element.get(attribute, ""))]


def _read_references(path: Path, checksum: str) -> list[list[str]]:
    """Read the kind and the path, as written, of each distinct reference in one file."""

    def build_entry(directory: Path) -> None:
        distinct: dict[tuple[str, str], None] = {}
        if _may_have_references(path):
            # The parser frees only the elements that it yields, so it is asked for the vehicles too.
            for element in xml.iterate_elements(path, *TAGS, "param", "vehicle", "trip"):
                distinct |= {(kind, element.get(attribute)): None for kind, attribute in _list_path_attributes(element)}
        verify_checksum(path, checksum)
        (directory / "references.json").write_text(json.dumps(list(distinct)), "utf-8")

    def load_entry(directory: Path) -> list[list[str]]:
        return json.loads((directory / "references.json").read_bytes())

    key = files.compute_digest("references", CACHE_VERSION, checksum)
    return cache.load_entry("references", key, build_entry, load_entry)


def _may_have_references(path: Path) -> bool:
    """Search the bytes for `REFERENCE_PATTERN`, which is much faster than parsing a file that has no match."""
    with xml.open_file(path) as file, suppress(*xml.GZIP_ERRORS):  # the file's reader reports those
        overlap = b""
        for chunk in iter(lambda: file.read(1 << 20), b""):
            if REFERENCE_PATTERN.search(overlap + chunk):
                return True
            overlap = chunk[-32:]
    return False
