"""Imports follow the layers of docs/architecture.md. The check reads the source, so it sees `lazy` imports too."""

import ast
import subprocess
import sys

import pytest

import cosim
from support import ROOT

# A package may import only those of an earlier layer.
LAYERS = [
    *(["errors"], ["io"], ["network"], ["core"], ["hosting"], ["traffic"], ["sumo"], ["scenario"], ["analysis"]),
    *(["storage"], ["report"], ["bus"], ["run"], ["live", "replay"], ["study"], ["api"], ["cli"]),
    ["__init__", "__main__"],
]
LAYER_INDICES = {package: index for index, packages in enumerate(LAYERS) for package in packages}
# The packages that may import each of these libraries.
LIBRARY_USERS = {
    **{library: {"sumo", "live"} for library in ("traci", "libsumo", "sumolib")},
    **{library: set() for library in ("cosim_agents", "torch", "xgboost", "sklearn")},
    "paho": {"bus"},
    "distributed": {"run"},
    "rich": {"cli"},
}
FILE_METHODS = {"open", "read_text", "read_bytes", "write_text", "write_bytes", "read_csv", "read_parquet", "load"}


def list_imported_names(source):
    """Return the full dotted name of everything that `source` imports, at any depth."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "relative imports would escape this check"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def find_violations(package, source):
    """Return the names that a module of `package` imports against the layers."""
    violations = []
    for name in list_imported_names(source):
        root, _, rest = name.partition(".")
        target = rest.partition(".")[0]
        if root == "cosim":
            is_allowed = target == package or LAYER_INDICES.get(target, len(LAYERS)) < LAYER_INDICES[package]
        else:
            is_allowed = package in LIBRARY_USERS.get(root, {package})
        if not is_allowed:
            violations.append(name)
    return violations


def test_every_module_imports_only_lower_layers():
    violations = {}
    for path in (ROOT / "cosim").rglob("*.py"):
        package = path.relative_to(ROOT / "cosim").parts[0].removesuffix(".py")
        violations[str(path.relative_to(ROOT))] = find_violations(package, path.read_text())
    assert len(violations) > len(LAYERS)
    assert not {path: names for path, names in violations.items() if names}


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("core", "lazy from cosim.run import plan"),
        ("core", "lazy import cosim.run.plan"),
        ("replay", "def function():\n    from cosim import live"),
        ("io", "import cosim"),
        ("replay", "lazy import traci"),
    ],
)
def test_the_check_finds_lazy_nested_and_sibling_imports(package, source):
    assert find_violations(package, source)


def test_analysis_accesses_no_file():
    paths = list((ROOT / "cosim" / "analysis").glob("*.py"))
    assert paths
    for path in paths:
        calls = [node.func for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        assert not {getattr(function, "attr", getattr(function, "id", None)) for function in calls} & FILE_METHODS, path


def test_the_agents_use_only_public_names():
    paths = list((ROOT / "agents" / "cosim_agents").rglob("*.py"))
    assert paths
    for path in paths:
        source = path.read_text()
        assert not [name for name in list_imported_names(source) if name.startswith("cosim.")]
        attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
        assert {node.attr for node in attributes if getattr(node.value, "id", "") == "cosim"} <= set(cosim.__all__)


def test_every_public_name_resolves():
    assert all(getattr(cosim, name) for name in cosim.__all__)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "cosim", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "replay" in process.stdout
    assert not {line.split("|")[-1].strip() for line in process.stderr.splitlines()} & {"numpy", "pandas", "pydantic"}
