"""Measure four properties of coding style in Python source directories.

usage: python benchmarks/style.py [DIRECTORY ...] [--list]

The default directories are cosim and agents/cosim_agents. All directories are measured together.
"""

import argparse
import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from common import ROOT, print_header, print_row

type Function = ast.FunctionDef | ast.AsyncFunctionDef

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)
# The heading of a parameter section in the Google, NumPy or Sphinx format.
PARAMETER_SECTION = re.compile(r"^\s*(Args:|Arguments:|Parameters\n\s*---|:param )", re.MULTILINE)


@dataclass
class StyleCounts:
    """Totals over all files, and a description of each violation."""

    line_count: int = 0
    named_functions: int = 0
    one_word_names: int = 0
    public_functions: int = 0
    documented_functions: int = 0
    assignments: int = 0
    parallel_assignments: int = 0
    assignment_expressions: int = 0
    violations: dict[Path, list[tuple[int, str]]] = field(default_factory=dict)

    def add_violation(self, path: Path, line_number: int, description: str) -> None:
        """Record a violation.

        Args:
            path: The source file.
            line_number: The line on which the violation begins.
            description: The kind of violation, and the function's name if it has one.
        """
        self.violations.setdefault(path, []).append((line_number, description))


def _iterate_functions(module: ast.Module) -> Iterator[tuple[Function, ast.ClassDef | None]]:
    """Yield each module-level function and each method with its class. Special methods are omitted."""
    for node in module.body:
        parent = node if isinstance(node, ast.ClassDef) else None
        for member in parent.body if parent else [node]:
            if isinstance(member, FUNCTION_NODES) and not member.name.startswith("__"):
                yield member, parent


def _has_parameters(function: Function) -> bool:
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return bool(names - {"self", "cls"})


def _count_functions(path: Path, module: ast.Module, counts: StyleCounts) -> None:
    for function, parent in _iterate_functions(module):
        is_private = function.name.startswith("_")
        if is_private or parent is None:
            counts.named_functions += 1
            if "_" not in function.name.strip("_"):
                counts.one_word_names += 1
                counts.add_violation(path, function.lineno, f"one-word name: {function.name}")
        if is_private or (parent and parent.name.startswith("_")) or not _has_parameters(function):
            continue
        counts.public_functions += 1
        if PARAMETER_SECTION.search(ast.get_docstring(function) or ""):
            counts.documented_functions += 1
        else:
            counts.add_violation(path, function.lineno, f"parameters not described: {function.name}")


def _count_assignments(path: Path, module: ast.Module, counts: StyleCounts) -> None:
    for node in ast.walk(module):
        if isinstance(node, ast.NamedExpr):
            counts.assignment_expressions += 1
            counts.add_violation(path, node.lineno, "assignment expression")
        elif isinstance(node, ast.Assign):
            counts.assignments += 1
            if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
                counts.parallel_assignments += 1
                counts.add_violation(path, node.lineno, "parallel assignment")


def measure_style(directories: list[Path]) -> StyleCounts:
    """Count the style properties of every Python file below the directories.

    Args:
        directories: The source directories.

    Returns:
        The totals, and the violations by file.
    """
    counts = StyleCounts()
    for directory in directories:
        for path in sorted(directory.rglob("*.py")):
            source = path.read_text("utf-8")
            module = ast.parse(source, path)
            counts.line_count += len(source.splitlines())
            _count_functions(path, module, counts)
            _count_assignments(path, module, counts)
    return counts


def _print_share(label: str, count: int, total: int) -> None:
    print_row(label, f"{count / max(total, 1):.1%}", f"{count:,} of {total:,}")


def main() -> None:
    """Print the four figures, and with `--list` the violations before them."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="*", type=Path, default=[ROOT / "cosim", ROOT / "agents" / "cosim_agents"])
    parser.add_argument("--list", action="store_true", help="print the violations by file")
    arguments = parser.parse_args()
    for directory in arguments.directories:
        if not directory.is_dir():
            parser.error(f"{directory} is not a directory")
    counts = measure_style(arguments.directories)
    if arguments.list:
        for path, violations in counts.violations.items():
            for line_number, description in sorted(violations):
                print(f"{path}:{line_number}: {description}")
    print_header("Property", "Value", "Count")
    _print_share(
        "One-word names among module-level and private functions", counts.one_word_names, counts.named_functions
    )
    _print_share(
        "Public functions with parameters whose docstring describes them",
        counts.documented_functions,
        counts.public_functions,
    )
    _print_share("Assignments of the form `a, b = x, y`", counts.parallel_assignments, counts.assignments)
    print_row(
        "`:=` in 1,000 lines",
        f"{1000 * counts.assignment_expressions / max(counts.line_count, 1):.1f}",
        f"{counts.assignment_expressions:,} in {counts.line_count:,} lines",
    )


if __name__ == "__main__":
    main()
