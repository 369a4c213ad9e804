"""Tables as CSV and Markdown, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate

from segprob.errors import printable


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            is_number = re.fullmatch(r"[+-]\d*[.,]?\d+(e[+-]?\d+)?", value)
            is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not is_number
            return f"'{value}" if is_formula else value
        return "" if value is None or value != value else f"{value:.10g}"

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def to_markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        return re.sub(r"([\\|*`<>&]|\](?=\()|(?<!\w)_)", r"\\\1", " ".join(_shown(value).split()))

    cells = [[cell(value) for value in row] for row in rows]
    return tabulate(cells, header, "github", disable_numparse=True) + "\n"


def to_terminal(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return tabulate([list(map(_shown, row)) for row in rows], header, disable_numparse=True)


def _shown(value: Any) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else printable(value)
