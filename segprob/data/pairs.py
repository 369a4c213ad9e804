"""Same-or-different judgements on pixel pairs, from a CSV file."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segprob.data.decode import naming
from segprob.errors import InputError

COORDINATES = ("row1", "col1", "row2", "col2")
ALIASES = {
    spelling: f"{name}{number}"
    for name, axes in (("row", ("row", "y", "r")), ("col", ("col", "column", "x", "c")))
    for axis in axes
    for number, ends in ((1, "1a"), (2, "2b"))
    for end in ends
    for spelling in (axis + end, end + axis)
}
ALIASES |= dict.fromkeys(("same", "response", "judgement", "judgment", "answer"), "same")
ALIASES |= dict.fromkeys(("image", "stimulus", "file", "filename"), "image")
ANSWERS = dict.fromkeys(("same", "yes", "y", "true", "s"), 1.0)
ANSWERS |= dict.fromkeys(("different", "diff", "no", "n", "false", "d"), 0.0)


@dataclass(frozen=True)
class Judgements:
    """first, second: (n, 2) rows and columns. same: (n,) in [0, 1]. images: (n,) names or ''."""

    first: np.ndarray
    second: np.ndarray
    same: np.ndarray
    images: np.ndarray
    lines: np.ndarray


def read_judgements(path: Path, origin: int = 0) -> Judgements:
    """The separator is the one under which some line is the header; titles may stand above it."""
    with naming(path):
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        except UnicodeDecodeError as error:
            raise InputError("not UTF-8 text; save it as CSV UTF-8") from error
        start, separator, header = _find_header(lines)
        reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
        numbers, images = [], []
        for cells in reader:
            line = start + 1 + reader.line_num
            if not "".join(cells).strip() or _names(cells) == header or _is_comment(cells):
                continue
            if "".join(cells[len(header) :]).strip():
                raise InputError(f"line {line} has more cells than the header; check the separator")
            row = dict(zip(header, map(str.strip, cells), strict=False))
            numbers.append([*(_number(row, name, line) for name in (*COORDINATES, "same")), line])
            images.append(row.get("image", ""))
        if not numbers:
            raise InputError("holds no judgements below its header")
    table = np.array(numbers)
    pixels = np.rint(table[:, :4]).astype(int) - origin
    return Judgements(
        pixels[:, :2], pixels[:, 2:], table[:, 4], np.array(images), table[:, 5].astype(int)
    )


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not "".join(cells[1:]).strip()


def _names(cells: list[str]) -> list[str]:
    return [ALIASES.get(re.sub(r"[^a-z0-9]", "", cell.lower()), "") for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50]):
        for separator in ",;\t| ":
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if {*COORDINATES, "same"} <= set(names):
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise InputError(f"two columns both give '{twice.pop()}'; rename one")
                return number, separator, names
    raise InputError("no header names row1, col1, row2, col2 (or y1, x1, y2, x2) and same; add one")


def _number(row: dict[str, str], name: str, line: int) -> float:
    text = row.get(name, "")
    if name == "same" and text.lower() in ANSWERS:
        return ANSWERS[text.lower()]
    # Three digits after the mark could be thousands or decimals, so a coordinate may not have them.
    if re.fullmatch(r"[+-]?\d{1,9}([.,]\d*)?(e[+-]?\d\d?)?", text, re.IGNORECASE):
        value = float(text.replace(",", "."))
        if 0 <= value <= 1 if name == "same" else not re.fullmatch(r"[1-9]\d?[.,]\d{3}", text):
            return value
    wanted = "same, different, or 0 to 1" if name == "same" else "a plain pixel number"
    raise InputError(f"line {line}: {name} is '{text}'; give {wanted}")
