"""Streaming reads of SUMO's XML files, plain or gzipped."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from lxml import etree

from cosim.errors import UserError
from cosim.io import cache, files
from cosim.io.snapshot import verify_checksum

GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
GZIP_MAGIC = b"\x1f\x8b"
INCLUDE_START = b"<include"

type Element = Any  # lxml ships no annotations


class XmlParseError(UserError):
    """A file is invalid from some position on. The elements before that position have been yielded.

    Args:
        message: The error message.
        is_truncated: Whether the file is truncated, as opposed to malformed.
    """

    def __init__(self, message: str, is_truncated: bool = False) -> None:
        super().__init__(message)
        self.is_truncated = is_truncated


def open_file(path: Path) -> BufferedIOBase:
    """Open a file for reading. Like SUMO, detect gzip compression from the content and not from the name.

    Args:
        path: The file.

    Returns:
        The decompressed byte stream.
    """
    with path.open("rb") as file:
        compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    return gzip.open(path) if compressed else path.open("rb")


def read_root(path: Path) -> Element:
    """Read the start of a file.

    Args:
        path: The XML file.

    Returns:
        The root element, with its attributes but not all of its children.
    """
    return next(iterate_elements(path, "*")).getroottree().getroot()


def compute_include_checksums(paths: Iterable[Path]) -> list[tuple[Path, str]]:
    """Compute the checksums of files and of those that they include, recursively.

    Args:
        paths: XML files.

    Returns:
        Each file with its SHA-256, in the order of loading.
    """
    checksums = []

    def visit_file(path: Path, ancestors: tuple[Path, ...]) -> None:
        checksum = files.compute_checksum(path)
        checksums.append((path, checksum))
        for href in _read_include_hrefs(path, checksum):
            visit_file(_resolve_include(path, href, ancestors), (*ancestors, path))

    for path in paths:
        visit_file(path, ())
    return checksums


def iterate_elements(path: Path, *tags: str, comments: bool = False, includes: bool = False) -> Iterator[Element]:
    """Stream the elements with the given tags in constant memory. An element is valid only until the next one.

    Args:
        path: The XML file.
        *tags: The tags to yield.
        comments: Whether to yield comments too.
        includes: Whether to replace each `<include>` by the elements of its file, as SUMO does.

    Returns:
        The elements, in the order of their end tags.
    """
    if includes:
        return _expand_includes(path, tags, comments, ())
    return _parse_elements(path, tags, comments)


def _resolve_include(path: Path, href: str, ancestors: tuple[Path, ...]) -> Path:
    target = path.parent / href
    if not target.is_file():
        raise UserError(f"{path} refers to {target}, which does not exist. Check the path.")
    if any(target.samefile(ancestor) for ancestor in (*ancestors, path)):
        raise UserError(f"{target} includes itself, directly or through another file. Remove that <include>.")
    return target


def _read_include_hrefs(path: Path, checksum: str) -> list[str]:
    def build_entry(directory: Path) -> None:
        elements = iterate_elements(path, "*") if _may_have_includes(path) else ()
        hrefs = [element.get("href", "") for element in elements if element.tag == "include"]
        verify_checksum(path, checksum)
        (directory / "hrefs.json").write_text(json.dumps(hrefs), "utf-8")

    def load_hrefs(directory: Path) -> list[str]:
        return list(json.loads((directory / "hrefs.json").read_bytes()))

    return cache.load_entry("includes", files.compute_digest("includes", 1, checksum), build_entry, load_hrefs)


def _may_have_includes(path: Path) -> bool:
    """Search the bytes, which is much faster than parsing a file that has no `<include>`."""
    with open_file(path) as file, suppress(*GZIP_ERRORS):  # the file's parser reports those
        overlap = b""
        for chunk in iter(lambda: file.read(1 << 20), b""):
            if INCLUDE_START in overlap + chunk:
                return True
            overlap = chunk[-len(INCLUDE_START) :]
    return False


def _expand_includes(
    path: Path, tags: tuple[str, ...], comments: bool, ancestors: tuple[Path, ...]
) -> Iterator[Element]:
    for element in _parse_elements(path, (*tags, "include"), comments):
        if element.tag == "include":
            target = _resolve_include(path, element.get("href", ""), ancestors)
            yield from _expand_includes(target, tags, comments, (*ancestors, path))
        else:
            yield element


def _parse_elements(path: Path, tags: tuple[str, ...], comments: bool) -> Iterator[Element]:
    events = ("end", "comment") if comments else ("end",)
    parser = etree.XMLPullParser(events, tag=(*tags, etree.Comment), resolve_entities=False, remove_blank_text=True)
    is_at_end = False
    parse_error = None
    with open_file(path) as file:
        while not is_at_end and parse_error is None:
            try:
                chunk = file.read1(1 << 16)
                is_at_end = not chunk
                if is_at_end:
                    parser.close()
                else:
                    parser.feed(chunk)
            except (etree.XMLSyntaxError, *GZIP_ERRORS) as error:
                parse_error = error
                if is_at_end:  # lxml would complete the truncated element
                    break
            elements = [element for _, element in parser.read_events()]
            yield from elements
            if elements and elements[-1].tag is not etree.Comment:
                del elements[:-1]  # lxml frees a node immediately only if Python holds no reference to it
                _delete_previous_siblings(elements[0])
    if parse_error is not None:
        is_truncated = is_at_end or isinstance(parse_error, EOFError)
        raise XmlParseError(f"{path} is {'cut off' if is_truncated else 'not valid XML'}: {parse_error}", is_truncated)


def _delete_previous_siblings(element: Element) -> None:
    parent = element.getparent()
    if parent is not None:
        del parent[: parent.index(element)]
