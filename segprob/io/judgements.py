"""Same-or-different judgements on pixel pairs, from a table as experiment software exports it."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segprob.errors import InputError
from segprob.io.naming import naming
from segprob.io.settings import Columns, TableReading
from segprob.schema import values_of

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
ALIASES |= {
    name + ending: "subject"
    for name in ("subject", "subj", "participant", "observer")
    for ending in ("", "id", "nr")
}
ALIASES |= {
    start + name + unit: "time"
    for start in ("", "mean", "median")
    for name in ("rt", "reactiontime", "responsetime")
    for unit in ("", "ms", "s", "sec")
}
OPTIONAL_ROLES, CARRIED_ROLES = ("image", "subject", "time"), ("subject", "time")
ANSWERS = dict.fromkeys(("same", "yes", "y", "true", "s"), 1.0)
ANSWERS |= dict.fromkeys(("different", "diff", "no", "n", "false", "d"), 0.0)
# How PsychoPy, jsPsych, R, pandas and spreadsheets write that there is no value.
BLANKS = {"", "none", "null", "undefined", "nan", "na", "n/a", "#n/a", "[]"}
SEPARATORS = ",;\t| "
MOST_TITLE_LINES = 50
NUMBER = re.compile(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
# Three digits after the mark could be thousands or decimals.
THOUSANDS = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")


@dataclass(frozen=True)
class Judgements:
    """The answered trials of a table.

    first, second: (n, 2) rows and columns, in the table's own units. same: (n,) in [0, 1].
    images, subjects: (n,) names, or ''. times: (n,) reaction times, or NaN.
    lines: (n,) where each trial stands in the file.
    others: the remaining columns, each with its name and its (n,) cells.
    path: the file. not_trials, missed: how many rows had no pair of pixels, and how many no answer.
    """

    first: np.ndarray
    second: np.ndarray
    same: np.ndarray
    images: np.ndarray
    subjects: np.ndarray
    times: np.ndarray
    lines: np.ndarray
    others: list[tuple[str, list[str]]]
    not_trials: int
    missed: int
    path: Path

    def pixels(self, rows: np.ndarray, size: tuple[int, int], reading: TableReading) -> np.ndarray:
        """(2, n, 2) whole rows and columns from 0, for some trials on an image of ``size``."""
        ends, sides = np.stack([self.first[rows], self.second[rows]]), np.array(size)
        if reading.units == "fractions":
            ends = np.where(ends == 1, sides - 1, np.floor(ends * sides))
        elif reading.units == "centred":
            ends = np.floor(sides / 2 + ends * [-1, 1])
        else:
            ends = np.rint(ends) - reading.origin
        outside = ((ends < 0) | (ends >= sides)).any(axis=(0, 2))
        if outside.any():
            raise InputError(
                f"line {self.lines[rows][outside][0]}: a pixel is outside the image of "
                f"{size[0]} rows and {size[1]} columns; set origin=1 if they count from 1, "
                "or units=centred if from the middle"
            )
        return ends.astype(int)


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_judgements(path: Path, reading: TableReading) -> Judgements:
    with naming(path):
        header, rows = _read_table(path, reading)
        places = _find_columns(header, rows, reading.columns)
        _check_buttons(header, rows, places["same"], reading)
        trials, skipped = [], Counter[str]()
        for row in rows:
            located = [not _is_blank(row.cells[places[name]]) for name in COORDINATES]
            answered = not _is_blank(row.cells[places["same"]])
            if answered and any(located):
                trials.append(row)
            else:
                skipped["missed" if all(located) else "not_trials"] += 1
        if not trials:
            raise InputError("holds no answered trials below its header; check columns.same=")
        points = _coordinates(trials, places, reading)
        same = np.array([_answer(row, places["same"], reading) for row in trials])
        times = _times(trials, places.get("time"))
    used = [place for role, place in places.items() if role not in CARRIED_ROLES]
    return Judgements(
        first=points[:, :2],
        second=points[:, 2:],
        same=same,
        images=_names(trials, places.get("image")),
        subjects=_names(trials, places.get("subject")),
        times=times,
        lines=np.array([row.line for row in trials]),
        others=[
            (name, [row.cells[place] for row in trials])
            for place, name in enumerate(header)
            if name and place not in used
        ],
        not_trials=skipped["not_trials"],
        missed=skipped["missed"],
        path=path,
    )


def read_trials(path: Path) -> dict[str, np.ndarray]:
    """The image and the coordinates of a table of trials that have no answers yet."""
    reading = TableReading(units="pixels")
    with naming(path):
        header, rows = _read_table(path, reading)
        places = _find_columns(header, rows, reading.columns, optional=("same", *OPTIONAL_ROLES))
        if not rows:
            raise InputError("holds no trials below its header")
        points = np.rint(_coordinates(rows, places, reading)).astype(int)
    coordinates = dict(zip(COORDINATES, points.T, strict=True))
    return {"image": _names(rows, places.get("image")), **coordinates}


def _names(rows: list[_Row], place: int | None) -> np.ndarray:
    return np.array(["" if place is None else row.cells[place] for row in rows])


def _times(trials: list[_Row], place: int | None) -> np.ndarray:
    """PsychoPy may write a time as a list of one. One of 0 or less was not measured."""
    cells = [str(cell).strip("[]") for cell in _names(trials, place)]
    if any("." in cell for cell in cells):  # Then a comma can only part thousands.
        cells = [cell.replace(",", "") for cell in cells]
    elif any(cell.isdigit() and len(cell) > 2 for cell in cells):
        cells = [cell.replace(",", "") if THOUSANDS.fullmatch(cell) else cell for cell in cells]
    for row, cell in zip(trials, cells, strict=True):
        if not (_is_blank(cell) or NUMBER.fullmatch(cell)):
            raise InputError(f"line {row.line}: the time is '{cell}'; give a plain number")
    times = np.array([0 if _is_blank(cell) else float(cell.replace(",", ".")) for cell in cells])
    return np.where(times > 0, times, np.nan)


def _is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _read_table(path: Path, reading: TableReading) -> tuple[list[str], list[_Row]]:
    """The header, and the rows below it that hold anything, padded to its length."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("a workbook, not text; save the sheet as CSV")
    text = data.decode(reading.encoding or json.detect_encoding(data), "surrogateescape")
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _find_header(lines, reading.columns)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    rows = []
    for written in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in written]
        if not any(cells) or cells == header or (cells[0][:1] == "#" and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has more cells than the header; check the separator")
        rows.append(_Row(line, cells + [""] * (len(header) - len(cells))))
    return header, rows


def _find_header(lines: Sequence[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The separator is the one under which some line names the coordinates."""
    for number, line in enumerate(lines[:MOST_TITLE_LINES]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            if all(_candidates(header, role, columns) for role in COORDINATES):
                return number, separator, header
    raise InputError(
        "no header names row1, col1, row2 and col2, or y1, x1, y2 and x2; add one, or name "
        "the columns with columns.row1=, columns.col1=, columns.row2= and columns.col2="
    )


def _candidates(header: Sequence[str], role: str, columns: Columns) -> list[int]:
    """The places of the columns that could play a role."""
    if (chosen := getattr(columns, role)) is not None:
        exact = [n for n, name in enumerate(header) if name == chosen]
        return exact or [n for n, name in enumerate(header) if _plain(name) == _plain(chosen)]
    places = [n for n, name in enumerate(header) if ALIASES.get(_plain(name)) == role]
    if role == "image":  # jsPsych always writes a stimulus column, which may be HTML.
        return [n for n in places if _plain(header[n]) != "stimulus"] or places
    if role == "same":  # PsychoPy names a keyboard's column after its component.
        places += [n for n, name in enumerate(header) if name.lower().endswith(".keys")]
    return places


def _find_columns(
    header: list[str], rows: list[_Row], columns: Columns, optional: Sequence[str] = OPTIONAL_ROLES
) -> dict[str, int]:
    """Each role's column. Of several, those that are blank or repeat another do not count."""
    places: dict[str, int] = {}
    for role, chosen in values_of(columns).items():
        candidates = _candidates(header, role, columns)
        if role == "time" and chosen is None and "same" in places:
            # PsychoPy names a keyboard's times as it names its keys.
            timed = re.sub(r"\.keys$", ".rt", header[places["same"]])
            candidates = (
                [header.index(timed)] if timed.endswith(".rt") and timed in header else candidates
            )
        trials = [row for row in rows if not _is_blank(row.cells[places.get("row1", 0)])]
        contents = {tuple(row.cells[n] for row in trials or rows): n for n in reversed(candidates)}
        filled = [n for cells, n in contents.items() if not all(map(_is_blank, cells))]
        if len(filled) > 1:
            names = " and ".join(f"'{header[n]}'" for n in sorted(filled))
            raise InputError(f"columns {names} could each give '{role}'; set columns.{role}=")
        if candidates:
            places[role] = (filled or candidates)[0]
        elif role not in optional or chosen is not None:
            raise InputError(f"no column gives '{role}'; set columns.{role}= to one of {header}")
    return places


def _check_buttons(header: list[str], rows: list[_Row], place: int, reading: TableReading) -> None:
    """jsPsych numbers its buttons from 0, so there 0 is as likely to mean same as 1 is."""
    if "trial_type" in header and header[place] == "response" and not _keys(reading):
        plugin = header.index("trial_type")
        if any("button" in row.cells[plugin] and row.cells[place] == "1" for row in rows):
            raise InputError("the answers are buttons' numbers; set same_key= and different_key=")


def _keys(reading: TableReading) -> dict[str, float]:
    given = {reading.same_key: 1.0, reading.different_key: 0.0}
    if (reading.same_key is None) != (reading.different_key is None):
        raise InputError("set both same_key= and different_key=, or neither")
    return {_key(key): value for key, value in given.items() if key is not None}


def _key(text: str) -> str:
    """PsychoPy may write a key as a list of one, and pandas a button's number with decimals."""
    return re.sub(r"^\[['\"]([^'\"]+)['\"]\]$|^(\d+)[.,]0+$", r"\1\2", text.casefold())


def _answer(row: _Row, place: int, reading: TableReading) -> float:
    text, keys = row.cells[place], _keys(reading)
    if (known := (keys or ANSWERS).get(_key(text))) is not None:
        return known
    if not keys and NUMBER.fullmatch(digits := text.removesuffix("%").strip()):
        share = float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    wanted = " or ".join(keys) or "same, different or 0 to 1"
    raise InputError(
        f"line {row.line}: same is '{text}'; give {wanted}, or set same_key= and different_key="
    )


def _coordinates(trials: list[_Row], places: dict[str, int], reading: TableReading) -> np.ndarray:
    """(n, 4) in the order of COORDINATES."""
    cells = [(row.line, name, row.cells[places[name]]) for row in trials for name in COORDINATES]
    marked = [cell for cell in cells if re.search("[.,]", cell[2])]
    could_be_thousands = all(THOUSANDS.fullmatch(text) for _, _, text in marked)
    for line, name, text in cells:
        if not NUMBER.fullmatch(text) or (could_be_thousands and THOUSANDS.fullmatch(text)):
            raise InputError(f"line {line}: {name} is '{text}'; give a plain pixel number")
    points = np.array([float(text.replace(",", ".")) for _, _, text in cells]).reshape(-1, 4)
    if reading.units is None and np.abs(points).max() <= 1 and (points % 1).any():
        raise InputError(
            "every coordinate lies within 1; set units=fractions if they are shares of the "
            "image's height and width, or units=pixels"
        )
    return points
