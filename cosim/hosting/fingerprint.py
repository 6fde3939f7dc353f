"""A digest of an agent's code, so that an edit to it invalidates that agent's stored jobs and no others."""

import hashlib
import sys
from pathlib import Path

lazy import cloudpickle

from cosim.core.agent import Agent
from cosim.hosting.modules import collect_sources
from cosim.hosting.spec import AgentSpec
from cosim.io import files


def compute_agent_fingerprint(spec: AgentSpec) -> str:
    """Compute a digest of the SPEC, the modules of the agent's class and its bases, and their local imports.

    Studies store the digest, so a change to its composition makes them repeat their jobs.

    Args:
        spec: The agent.

    Returns:
        The digest.
    """
    if spec.remote:
        return files.compute_digest(spec.label)
    sources: dict[Path, bytes] = {}
    for name in dict.fromkeys(base.__module__ for base in spec.agent_class.__mro__ if Agent in base.__mro__[1:]):
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        package = name.split(".") if file.stem == "__init__" else name.split(".")[:-1]
        if file in spec.sources:
            sources |= collect_sources(file, package, spec.sources)
        elif file.is_file():
            sources |= collect_sources(file, package)
    checksums = [hashlib.sha256(source).hexdigest() for source in sources.values()]
    # A class from a notebook has no file, but cloudpickle serializes its code.
    pickled_class = cloudpickle.dumps(spec.given) if spec.given else b""
    return files.compute_digest(spec.label, _summarize_sources(spec), pickled_class, checksums)


def _summarize_sources(spec: AgentSpec) -> bytes:
    """Return the agent file's content, followed by a digest of the modules that it imports."""
    if not spec.file:
        return b""
    imported = [source for path, source in spec.sources.items() if path != spec.file]
    suffix = f"\n# {files.compute_digest(imported)}" if imported else ""
    return spec.sources[spec.file] + suffix.encode()
