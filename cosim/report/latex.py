"""Tables as LaTeX, for `\\input` in a document that loads booktabs."""

from collections.abc import Iterable

from cosim.report.formatting import MISSING_VALUE, Columns

SYMBOL_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"\\text{name}{{}}" for character, name in SYMBOL_NAMES.items()}
    | {character: f"{{{character}}}" for character in "[*"}  # after a line break, these would be its arguments
    | {"±": r"$\pm$", "\n": " ", "\r": " "}
)


def format_tabular(columns: Columns, notes: Iterable[str]) -> str:
    """Format a table as a `tabular` environment.

    Args:
        columns: The cells by heading. The first column is text, and the others are numbers.
        notes: Become comments above the table, for use in a caption.

    Returns:
        The LaTeX source.
    """
    alignments = "l" + "r" * (len(columns) - 1)
    lines = [
        *(f"% {' '.join(note.split())}" for note in notes),
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _format_row(columns, minus_sign="-"),
        r"\midrule",
        *(_format_row(cells, minus_sign="$-$") for cells in zip(*columns.values(), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _format_row(cells: Iterable[str], minus_sign: str) -> str:
    label, *values = (cell.translate(ESCAPES) for cell in cells)
    label = label.replace("--", "-{}-")  # prevents the ligature for an en dash
    values = ["--" if value == MISSING_VALUE else value.replace("-", minus_sign) for value in values]
    return " & ".join([label, *values]) + r" \\"
