"""Reading an agent's file and the modules that it imports, and executing them from that copy."""

import ast
import importlib.util
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from importlib import machinery
from pathlib import Path

from cosim.io import files

_FILE_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)

_added_directories: list[str] = []  # the entries that agents added to sys.path, the most recent first
_installed_sources: dict[Path, bytes] = {}  # what an import executes in place of the file on disk
_modules: dict[tuple[tuple[Path, bytes], ...], types.ModuleType] = {}  # by the sources that they were executed from


def collect_sources(
    file: Path, package: Sequence[str] = (), available: Mapping[Path, bytes] | None = None
) -> dict[Path, bytes]:
    """Read a module and the local modules that it imports, directly or transitively.

    Args:
        file: The module's file.
        package: The components of its package's name. Local modules are those of the top-level package; without a
            package, they are those in the file's directory and its subdirectories.
        available: Sources to use in place of the file system.

    Returns:
        The content of each file, starting with `file`.
    """
    root = file.parents[len(package)]
    sources: dict[Path, bytes] = {}
    paths = [file]
    for path in paths:  # a breadth-first search: the loop appends to the list
        sources[path] = path.read_bytes() if available is None else available[path]
        for name in _generate_imported_names(sources[path], path.parent.relative_to(root).parts):
            is_local = name[0] == package[0] if package else name[0] != "cosim"
            for candidate in _generate_module_paths(root, name) if is_local else ():
                exists = candidate.is_file() if available is None else candidate in available
                if exists and candidate not in paths:
                    paths.append(candidate)
    return sources


def load_module(file: Path, sources: Mapping[Path, bytes]) -> types.ModuleType:
    """Execute an agent's file, once for each version of its sources. The files need not exist.

    Args:
        file: The agent's file, which becomes the module's `__file__`.
        sources: The result of `collect_sources(file)`.

    Returns:
        The module.
    """
    key = tuple(sources.items())
    if key not in _modules or not sources.items() <= _installed_sources.items():
        _install_sources(file, sources)
    if key not in _modules:
        name = f"cosim_user_{files.compute_digest(key)}"
        spec = _create_module_spec(name, file)
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        exec(compile(sources[file], file, "exec"), vars(module))
        _modules[key] = module
    return _modules[key]


def get_added_directories() -> list[str]:
    """Return the entries that agents' files have added to `sys.path`."""
    return list(_added_directories)


def set_added_directories(directories: Sequence[str]) -> None:
    """Mark the entries of an inherited `sys.path` that agents added, so that they shadow no later agent's modules.

    Args:
        directories: The result of `get_added_directories` in the parent process.
    """
    _added_directories[:] = directories


class _SourceLoader(machinery.SourceFileLoader):
    """Executes an installed source, and bypasses the bytecode cache."""

    def get_code(self, fullname: str | None) -> types.CodeType:
        return compile(_installed_sources[Path(self.path)], self.path, "exec")


class _SourceFinder(machinery.FileFinder):
    """Finds the installed sources of one directory, and any other module of that directory on disk."""

    def find_spec(self, fullname: str, target: types.ModuleType | None = None) -> machinery.ModuleSpec | None:
        if target is not None:  # importlib.reload asks for the current file
            return super().find_spec(fullname, target)
        stem = Path(self.path, fullname.rpartition(".")[2])
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path in _installed_sources:
                return _create_module_spec(fullname, path)
        if any(stem in path.parents for path in _installed_sources) and not (stem / "__init__.py").is_file():
            namespace_spec = machinery.ModuleSpec(fullname, None)
            namespace_spec.submodule_search_locations = [str(stem)]
            return namespace_spec
        return super().find_spec(fullname)


def _create_module_spec(name: str, path: Path) -> machinery.ModuleSpec:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    spec.loader = _SourceLoader(name, str(path))
    return spec


def _install_sources(file: Path, sources: Mapping[Path, bytes]) -> None:
    """Make imports resolve to `sources`: not to an earlier version, nor to another agent's module of the same name."""
    root = file.parent
    _installed_sources.update(sources)
    for directory in {parent for path in sources for parent in path.parents if parent.is_relative_to(root)}:
        sys.path_importer_cache[str(directory)] = _SourceFinder(str(directory), *_FILE_LOADERS)
    _add_search_directory(str(root))
    relative_paths = [path.relative_to(root) for path in sources if path != file]
    directories = [str(root), *_added_directories]
    stale_paths = {str(directory / path) for directory in directories for path in relative_paths}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in stale_paths:
            del sys.modules[name]


def _add_search_directory(directory: str) -> None:
    """Put a directory on sys.path, after the installed packages and before the directories of other agents."""
    if directory in sys.path and directory not in _added_directories:
        return
    others = [entry for entry in _added_directories if entry != directory]
    _added_directories[:] = [directory, *others]
    original_entries = [entry for entry in sys.path if entry not in _added_directories]
    sys.path[:] = [*original_entries, directory, *(entry for entry in others if entry in sys.path)]


def _generate_module_paths(root: Path, name: list[str]) -> Iterator[Path]:
    """Generate the files that importing a dotted name may execute."""
    for depth in range(1, len(name) + 1):
        stem = root.joinpath(*name[:depth])
        yield stem / "__init__.py"
        yield stem.with_suffix(".py")


def _generate_imported_names(source: bytes, package: tuple[str, ...]) -> Iterator[list[str]]:
    """Generate the components of each imported name, made absolute."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a module that is never executed may be invalid
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*parents, *module, alias.name] for alias in node.names)
