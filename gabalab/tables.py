"""Text tables as people save them: any usual separator, decimal commas, a title above the header, empty rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from textwrap import shorten
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from gabalab.errors import InputError, unknown
from gabalab.storage import user_path

__all__ = ["TextTable", "folded", "opened", "parse_table", "read_table"]

MOST_BYTES = 2**28
PEEK = 200  # rows that decide the separator
SEPARATORS = ("\t", ";", "|", ",", " ")  # a comma may be a decimal mark, and a space may follow any of the others
LABELS = ("label", "class", "target")
LONGEST_LABEL = 200  # characters; every row of an array takes the memory of the longest
FEWEST_COUNTED = 20  # in fewer rows, a true feature may rise in steps of 1

NUMERAL = re.compile(r"[-+]?(?=[.,]?[0-9])[0-9.,]+([eE][-+]?[0-9]+)?")
# For each decimal mark, a number whose thousands may be grouped by the other.
NUMBER = {
    mark: re.compile(rf"[-+]?([0-9]*|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)([{mark}][0-9]*)?([eE][-+]?[0-9]+)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True, eq=False)
class TextTable:
    """Columns of text. Their names match in any letter case. `lines` holds each row's line in the file."""

    path: Path
    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]
    lines: tuple[int, ...]
    separator: str
    decimal: str | None = None

    def __contains__(self, name: str) -> bool:
        return folded(name) in self._places

    def column(self, name: str) -> tuple[str, ...]:
        return self.columns[self._place(name)]

    def text(self, name: str) -> NDArray[np.str_]:
        """A column that has no empty cell."""
        column = self.column(name)
        for row, cell in enumerate(column):
            if not cell:
                raise self._fault(name, row, "is empty. Fill it, or drop the row.")
            if "\n" in cell or len(cell) > LONGEST_LABEL:
                raise self._fault(name, row, f"has several lines or over {LONGEST_LABEL} characters. Is a quote open?")
        return np.array(column)

    def numbers(self, *names: str) -> NDArray[np.float64]:
        """Finite numbers, with shape (rows, names). The columns must agree on the decimal mark."""
        columns = {name: [_hyphenated(cell) for cell in self.column(name)] for name in names}
        for name, column in columns.items():
            for row, cell in enumerate(column):
                if not NUMERAL.fullmatch(cell):
                    found = f"holds {cell[:LONGEST_LABEL]!r}" if cell else "is empty"
                    raise self._fault(name, row, f"{found}, where a finite number is needed.")
        mark = self._decimal_mark(columns)
        plain = str.maketrans({",": ".", ".": None} if mark == "," else {",": None})
        values = np.array([[float(cell.translate(plain)) for cell in columns[name]] for name in names]).T
        for row, place in np.argwhere(np.isinf(values))[:1]:
            raise self._fault(names[place], row, "is too large, where a finite number is needed.")
        return np.ascontiguousarray(values)

    def mark(self, name: str) -> str | None:
        """The decimal mark of a column of numbers; None if it has only digits."""
        column = [_hyphenated(cell) for cell in self.column(name)]
        return self._decimal_mark({name: column}) if re.search("[.,]", "".join(column)) else self.decimal

    def categories(self, name: str) -> NDArray:
        """A column of labels: whole numbers if all are such, else text."""
        column = self.text(name)
        if _whole(set(column)):
            return np.array([int(re.split("[.,]", _hyphenated(cell))[0]) for cell in column])
        spellings: dict[str, str] = {}
        for row, cell in enumerate(column.tolist()):
            if (first := spellings.setdefault(folded(cell), cell)) != cell:
                raise self._fault(name, row, f"holds {cell!r}, and another row {first!r}. Spell them alike, or apart.")
        return column

    def labelled(self, label: str | None = None, ignore: Sequence[str] = ()) -> tuple[NDArray[np.float64], NDArray]:
        """Features and labels, from the columns that `roles` gives."""
        label, names = self.roles(label, ignore)
        labels, features = self.categories(label), self.numbers(*names)
        counting = (np.diff(features, axis=0) == 1).all(axis=0)
        if len(features) >= FEWEST_COUNTED and counting.any():
            raise InputError(
                f"In {self.path}, the column {names[counting.argmax()]!r} only counts the rows. As a feature it would "
                "give away the labels of a sorted table: leave it out with --ignore."
            )
        return features, labels

    def roles(self, label: str | None = None, ignore: Sequence[str] = ()) -> tuple[str, list[str]]:
        """The column of labels, and those of features: every other named column that is not in `ignore`.

        By default the label is the column named label, class or target. Else it is the one column of text, provided
        that no column of whole numbers repeats its values as labels do.
        """
        left_out = {self._place(name) for name in ignore}
        names = [name for place, name in enumerate(self.names) if name and place not in left_out]
        if len(names) < 2:
            raise InputError(f"{self.path} needs a column of labels and at least one of features.")
        label = self._evident_label(names) if label is None else self.names[self._place(label)]
        return label, [name for name in names if name != label]

    def _evident_label(self, names: list[str]) -> str:
        likely = [name for name in names if folded(name) in LABELS]
        if not likely:
            values = {name: set(self.column(name)) for name in names}
            worded = [name for name in names if not any(map(_is_numeral, values[name]))]
            coded = [name for name in names if 2 <= len(values[name]) <= len(self.lines) / 2 and _whole(values[name])]
            likely = worded + coded if worded else []
        if len(likely) != 1:
            listed = shorten(", ".join(likely or names), 200, placeholder=" ...")
            raise InputError(
                f"In {self.path}, the labels could be any of {listed}. Name the column with --label, and those that "
                "are not features with --ignore."
            )
        return likely[0]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(folded(name), []).append(place)
        return places

    def _place(self, name: str) -> int:
        places = self._places.get(folded(name))
        if not places:
            raise InputError(f"{self.path}: {unknown('column', name, filter(None, self.names))}")
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {name!r}. Rename one.")
        return places[0]

    def _fault(self, name: str, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: the column {name!r} {cause}")

    def _decimal_mark(self, columns: dict[str, list[str]]) -> str:
        """The mark under which every cell is a number."""
        marked = [
            (name, row, cell)
            for name, column in columns.items()
            for row, cell in enumerate(column)
            if "," in cell or "." in cell
        ]
        misfits = {
            mark: next((entry for entry in marked if not NUMBER[mark].fullmatch(entry[2])), None)
            for mark in self.decimal or ".,"
        }
        fitting = [mark for mark, misfit in misfits.items() if misfit is None]
        if not fitting:
            name, row, cell = max(filter(None, misfits.values()), key=lambda entry: entry[1])
            raise self._fault(name, row, f"holds {cell!r}, which does not fit the table's decimal mark.")
        for name, row, cell in marked if len(fitting) > 1 else ():
            # Semicolons are the separator where a point groups thousands.
            if "," in cell or self.separator == ";":
                cause = f"holds {cell!r}, whose mark may be decimal or group thousands. Pass --decimal . or --decimal ,"
                raise self._fault(name, row, cause)
        return fitting[0]


def read_table(path: str | Path, decimal: str | None = None) -> TextTable:
    """Read a UTF-8 table with a header. `decimal` is "." or ","; by default the numbers decide."""
    path = user_path(path)
    with opened(path, MOST_BYTES) as file:
        return parse_table(path, file.read(), decimal)


@contextmanager
def opened(path: Path, most: int) -> Iterator[TextIO]:
    """The text of a table of at most so many bytes."""
    if not path.is_file():
        raise InputError(f"There is no table {path}.")
    if path.stat().st_size > most:
        raise InputError(f"{path} has {path.stat().st_size:,} bytes; a table may have {most:,} at most.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def parse_table(
    path: Path,
    content: str,
    decimal: str | None = None,
    skipped: int = 0,
    is_header: Callable[[list[str]], bool] = lambda _: False,
    given: Sequence[str] = (),
) -> TextTable:
    """The table in `content`, which comes from `path` after `skipped` lines.

    The header is the first row that `is_header`, else the last before the numbers. `given` names take its place.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if "\0" in content:
        line = skipped + 1 + content.count("\n", 0, content.index("\0"))
        raise InputError(f"{path}, line {line} holds zero bytes. The file is damaged, or is not UTF-8 text.")
    separator, width = _layout(path, content)
    rows = _rows(path, content, separator, skipped=skipped)
    # NumPy writes a header as a comment.
    first = [_uncommented(cells) for _, cells in rows[:PEEK]]
    named = (k for k, cells in enumerate(first) if is_header(cells) and _filled(cells) <= width <= len(cells))
    if given:
        data = (k for k, (_, cells) in enumerate(rows) if cells[0][:1] != "#" and any(map(_is_numeral, cells)))
        start = next((k for k in data if len(rows[k][1]) >= width), len(rows))
        names, source, body = list(given), "--columns", rows[start:]
        own = rows[start - 1][1] if start else names
    else:
        start = next(chain(named, [-1]))
        start, names = (start, first[start]) if start >= 0 else (k := _header(path, rows, width), rows[k][1])
        own, source, body = rows[start][1], f"the header on line {rows[start][0]}", rows[start + 1 :]
    body = [(line, cells) for line, cells in body if cells != own and not _is_comment(cells, width)]
    if not body:
        raise InputError(f"{path} has a header but no rows.")
    if not given and len(names) == width - 1 and all(len(cells) == width and cells[-1] for _, cells in body):
        names = ["", *names]  # R leaves out the name of its row numbers
    for line, cells in body:
        if len(cells) < _filled(names) or _filled(cells) > len(names):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but {source} has {len(names)}. "
                f"Remove the line if it is a note, and quote cells that hold {separator!r}."
            )
    names = names[: max(_filled(names), *(_filled(cells) for _, cells in body))]
    columns = tuple(zip(*((cells + [""] * len(names))[: len(names)] for _, cells in body), strict=True))
    used = [place for place, column in enumerate(columns) if names[place] or any(column)]
    for place in used[1:]:
        if not names[place]:
            raise InputError(f"{path}, line {rows[start][0]}: column {place + 1} has values but no name.")
    return TextTable(
        path,
        tuple(names[place] for place in used),
        tuple(columns[place] for place in used),
        tuple(line for line, _ in body),
        separator,
        decimal,
    )


Rows = list[tuple[int, list[str]]]


def _rows(path: Path, content: str, separator: str, most: int | None = None, skipped: int = 0) -> Rows:
    """The rows that hold something, each with its line."""
    lines = (line.strip() + "\n" for line in io.StringIO(content)) if separator == " " else io.StringIO(content)
    # The empty line at the end is a row of its own, unless a quote is open.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    rows: Rows = []
    line = skipped + 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((line, stripped))
            if len(rows) == most:
                break
            opened_on, line = line, skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote may be left open ({error}).") from None
    if cells and most is None:
        raise InputError(f"{path}, line {opened_on}: a quote is left open.")
    return rows


def _layout(path: Path, content: str) -> tuple[str, int]:
    """The first separator that splits most rows with digits alike, and into how many cells."""
    for separator in SEPARATORS:
        rows = [cells for _, cells in _rows(path, content, separator, PEEK)]
        rows = [cells for cells in rows if cells[0][:1] != "#"] or rows
        counted = [cells for cells in rows if re.search("[0-9]", "".join(cells))] or rows
        widths = Counter(map(len, reversed(counted)))
        if 2 * (len(counted) - widths.pop(1, 0)) >= max(len(counted), 1):
            return separator, widths.most_common(1)[0][0]
    raise InputError(f"{path} has no rows that are split by commas, semicolons, tabs, bars or spaces.")


def _header(path: Path, rows: Rows, width: int) -> int:
    """The place of the header: the last full row before the numbers start."""
    full = Counter(sum(map(bool, cells)) for _, cells in rows[:PEEK] if len(cells) == width).most_common(1)[0][0]
    wide = [k for k, (_, cells) in enumerate(rows[:PEEK]) if sum(map(bool, cells)) >= max(2, full - 1)]
    if not wide:
        raise InputError(f"{path} has no header with two names or more.")
    start = wide[0]
    for k in wide[1:]:
        cells = rows[k][1]
        later = (other for _, other in rows[k + 1 : PEEK] if other != cells)
        if any(map(_is_numeral, cells)) or any(a == b != "" for row in later for a, b in zip(cells, row, strict=False)):
            break
        if sum(map(bool, cells)) >= sum(map(bool, rows[start][1])):
            start = k
    line, names = rows[start]
    below = {cell for _, cells in rows[start + 1 :] if cells != names for cell in cells}
    if all(_is_numeral(name) or name in below for name in names if name):
        raise InputError(f"{path}, line {line} holds values. Add a header that names each column.")
    return start


def _is_comment(cells: list[str], width: int) -> bool:
    return cells[0].startswith("#") and _filled(cells) != width


def _uncommented(cells: list[str]) -> list[str]:
    return cells[1:] if cells[0] == "#" else [cells[0].removeprefix("#").strip(), *cells[1:]]


def _filled(cells: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def folded(name: str) -> str:
    """A name or label without its letter case, its kind of spaces, or the way that its accents are stored."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def _hyphenated(cell: str) -> str:
    return cell.replace("\N{MINUS SIGN}", "-")


def _whole(cells: set[str]) -> bool:
    return all(re.fullmatch(r"[-+]?[0-9]{1,18}([.,]0{0,2})?", _hyphenated(cell)) for cell in cells)


def _is_numeral(cell: str) -> bool:
    return NUMERAL.fullmatch(_hyphenated(cell)) is not None
