"""Tables with one row for each spike. They are read in parts, so a long one takes little memory."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gabalab.analysis.activity import UNLABELLED, Activity, inferred_spans
from gabalab.errors import InputError
from gabalab.formats.roster import only_firing
from gabalab.formats.selection import Selection
from gabalab.formats.spike_columns import SpikeColumns, is_header
from gabalab.tables import LONGEST_LABEL, TextTable, folded, opened, parse_table

__all__ = ["read_spike_tables"]

MOST_BYTES = 2**31
FIRST_LINES, LINES = 20_000, 100_000  # in the first part, which decides the layout, and in each of the others
PLAIN_LABEL = re.compile(rf"[^#\s](.{{0,{LONGEST_LABEL - 2}}}\S)?")

Part = tuple[NDArray[np.float64], dict[str, pd.Categorical]]


def read_spike_tables(files: Sequence[tuple[str | None, Path]], selection: Selection) -> Activity:
    """One recording, from tables that each hold other cells or trials. Each may be given its population."""
    activity = _activity(files, selection)
    return only_firing(activity) if selection.cells is None else activity


def _activity(files: Sequence[tuple[str | None, Path]], selection: Selection) -> Activity:
    times, coded, notes = _joined(files, selection)
    names, cells = coded["cell"]
    populations = np.array(UNLABELLED)
    if "population" in coded:  # each may number its cells from 0
        labels, population = coded["population"]
        cells, pairs = pd.factorize(population.astype(np.int64) * len(names) + cells, sort=True)
        cells, populations, names = cells.astype(np.int32), labels[pairs // len(names)], names[pairs % len(names)]
    if "file" in coded:
        _check_apart(files, coded["file"][1], cells + np.int64(len(names)) * coded.get("trial", (0, 0))[1], names)
    if "trial" not in coded or selection.ignore_trials:
        return Activity.of_session(times, cells, None, names, populations, selection.window).noting(*notes)
    order = np.argsort(trial := coded["trial"][1], kind="stable")
    times, cells = times[order], cells[order]
    del order
    trials = [(times[a:b], cells[a:b]) for a, b in pairwise(np.append(0, np.bincount(trial).cumsum()))]
    spans, note = inferred_spans([own for own, _ in trials], selection.window)
    return Activity.of_trials(trials, spans, names, populations).noting(note, *notes)


def _joined(
    files: Sequence[tuple[str | None, Path]], selection: Selection
) -> tuple[NDArray[np.float64], dict[str, tuple[NDArray, NDArray]], list[str]]:
    """All the times, each column of labels as `_coded` gives it, and notes."""
    parts: list[Part] = []
    sizes, unused, empty = [], set[str](), 0
    for population, path in files:
        own, others = _parts(path, selection)
        for times, labels in own if population is not None else ():
            if "population" in labels:
                raise InputError(f"{path} has a column of populations, so it cannot be given one.")
            labels["population"] = pd.Categorical.from_codes(np.zeros(len(times), np.int8), [population])
        if own and parts and (odd := own[0][1].keys() ^ parts[0][1].keys()):
            raise InputError(f"Either {path} or the tables before it lack a {odd.pop()}. Give one to all, or to none.")
        parts += own
        sizes.append(sum(len(times) for times, _ in own))
        unused, empty = unused | set(others), empty + (not own)
    if not parts:
        raise InputError(f"There are no spikes in {', '.join(str(path) for _, path in files)}.")
    coded = {name: _coded(files[0][1], name, [labels[name] for _, labels in parts]) for name in parts[0][1]}
    if len(files) > 1:
        coded["file"] = np.arange(len(files)), np.arange(len(files), dtype=np.int32).repeat(sizes)
    notes = [
        f"These columns are not used: {', '.join(sorted(unused))}." * bool(unused),
        f"Tables with no spikes: {empty}." * bool(empty),
    ]
    return np.concatenate([times for times, _ in parts]), coded, notes


def _check_apart(files: Sequence[tuple[str | None, Path]], file: NDArray, trains: NDArray, names: NDArray) -> None:
    """Two tables that have the same cell in the same trial may number different cells alike."""
    trains, distinct = pd.factorize(trains)
    owner = np.empty(len(distinct), np.int32)
    owner[trains] = file
    for row in np.flatnonzero(owner[trains] != file)[:1]:
        raise InputError(
            f"The cell {names[distinct[trains[row]] % len(names)]} is in both {files[file[row]][1]} and "
            f"{files[owner[trains[row]]][1]}. If each numbers its own population, name them, as in E=exc.csv "
            "I=inh.csv. If they are trials, give each a column trial."
        )


def _parts(path: Path, selection: Selection) -> tuple[list[Part], list[str]]:
    """The spikes of one table, and the columns that are not used."""
    parse = partial(parse_table, path, is_header=is_header, given=selection.columns)
    with opened(path, MOST_BYTES) as file:
        lines = list(islice(file, FIRST_LINES))
        if len(lines) < FIRST_LINES and not any(re.match(r"(?!\s*#).*[0-9\0]", line) for line in lines):
            return [], []  # as from a thread whose cells were silent
        try:
            first = parse("".join(lines), selection.decimal)
        except InputError as error:
            hint = " Or give --columns, such as: --columns time_ms cell" * ("holds values" in str(error))
            raise InputError(f"{error}{hint}") from None
        columns = SpikeColumns.of(first, selection.time_unit)

        def careful(table: TextTable) -> Part:
            labels = {role: pd.Categorical(table.text(name)) for role, name in columns.labels.items()}
            return table.numbers(columns.time)[:, 0], labels

        parts, mark, done = [careful(first)], first.mark(columns.time), len(lines)
        # The first rows go before every part, so that each is laid out alike.
        before = min(len(first.lines), 300)
        head = lines[: first.lines[before] - 1] if len(first.lines) > before else lines
        while lines := list(islice(file, LINES)):
            content = "".join(lines)
            if part := _regular(content, first, columns, mark):
                parts.append(part)
            else:
                table = parse("".join(head) + content, mark, done - len(head))
                if len(table.lines) > before:
                    rest = replace(table, columns=tuple(c[before:] for c in table.columns), lines=table.lines[before:])
                    parts.append(careful(rest))
                    mark = rest.mark(columns.time)
            done += len(lines)
    for times, labels in parts:
        times *= columns.unit
        labels |= {role: _whole_numbers(column, mark) for role, column in labels.items()}
    if selection.columns:
        for label in (label for label in parts[0][1]["cell"].categories if re.fullmatch(r"\d*[.,][\deE+-]+", label)):
            raise InputError(f"{path} has a cell {label}, which looks like a time. Are the --columns in this order?")
    return parts, columns.unused


def _whole_numbers(column: pd.Categorical, mark: str | None) -> pd.Categorical:
    """With 47 for 47.000 or 4.7e+01, as a table of floats has its cells."""
    point = f"[{mark}]" if mark else "[.,](?!000$)"  # with no decimals among the times, it might group thousands
    written = re.compile(rf"[0-9]{{1,15}}{point}0*|[0-9]{point}[0-9]+[eE]\+(0?[0-9]|1[0-4])")
    numbers = {label: float(label.replace(",", ".")) for label in column.categories if written.fullmatch(label)}
    whole = {label: f"{number:.0f}" for label, number in numbers.items() if number.is_integer()}
    plain = pd.Categorical([whole.get(label, label) for label in column.categories])
    return plain[column.codes] if whole else column


def _regular(content: str, like: TextTable, columns: SpikeColumns, mark: str | None) -> Part | None:
    """A part whose rows are all plain, by pandas, which is much faster. Any other part is left to `parse_table`."""
    time = like.names.index(columns.time)
    types = dict.fromkeys(range(len(like.names)), "object") | {time: "float64" if mark else "int64"}
    if "\0" in content or (not mark and re.search("[.,]", content.replace(like.separator, ""))):
        return None
    try:
        rows = pd.read_csv(
            io.StringIO(content),
            sep=like.separator,
            decimal=mark or ".",
            header=None,
            dtype=types,
            na_filter=False,
            skipinitialspace=True,
        )
    except (ValueError, OverflowError):
        return None
    if rows.shape[1] != len(types) or not np.isfinite(times := rows[time].to_numpy(float, copy=True)).all():
        return None
    found = {role: pd.Categorical(rows[like.names.index(name)]) for role, name in columns.labels.items()}
    written = {label for column in found.values() for label in column.categories}
    complete = all(column.codes.min() >= 0 for column in found.values())
    return (times, found) if complete and all(map(PLAIN_LABEL.fullmatch, written)) else None


def _coded(path: Path, name: str, parts: list[pd.Categorical]) -> tuple[NDArray, NDArray[np.int32]]:
    """The distinct labels of a column, in order, and each row's place among them. Letter case makes no difference."""
    written = sorted({label for part in parts for label in part.categories})
    spelling = {folded(label): label for label in reversed(written)}
    column = tuple(spelling[folded(label)] for label in written)
    labels, place = np.unique(TextTable(path, (name,), (column,), (), "").categories(name), return_inverse=True)
    places = pd.Series(place.astype(np.int32), written)
    return labels, np.concatenate([places[part.categories].to_numpy()[part.codes] for part in parts])
