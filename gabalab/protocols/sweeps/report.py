"""The report of a sweep, and its tidy table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from gabalab.models.readout import UNSCALED
from gabalab.protocols.formatting import cell, key
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of
from gabalab.protocols.sweeps.bench import STATUSES
from gabalab.protocols.sweeps.labels import axis_label, words
from gabalab.protocols.sweeps.measures import SPIKING
from gabalab.protocols.sweeps.view import View

__all__ = ["as_csv", "report", "tidy"]

MOST_ROWS = 200  # in a table of the page
MOST_FIGURES = 8  # of one kind
INTERVALS = "Brackets are 95% intervals, by Student's t over images."
FORMULA = r"^(?=\s*[=+\-@])"  # a spreadsheet would run a cell that begins so


def tidy(results: xr.Dataset, measures: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each point. A column's name ends in its unit."""
    settings, status, names = settings_of(results), results["status"], _varied(results)
    columns = {key(results[name]): results[name].variable.set_dims(status.sizes).values.ravel() for name in names}
    for name in measures or settings["measures"]:
        estimate, low, high = results[name].values.reshape(-1, 3).T
        heading = key(results[name])
        columns |= {heading: estimate, f"{heading}_low": low, f"{heading}_high": high}
    notes = [name for name in ("status", "cause", "no_frequency") if name in results]
    return pd.DataFrame(columns | {name: results[name].values.ravel() for name in notes})


def as_csv(results: xr.Dataset, measures: Sequence[str] = ()) -> str:
    table = tidy(results, measures)
    safe = table.assign(**{name: table[name].str.replace(FORMULA, "'", regex=True) for name in ("network", "cause")})
    return safe.to_csv(index=False, lineterminator="\r\n")


def report(results: xr.Dataset) -> Report:
    settings, table = settings_of(results), tidy(results)
    counts = {status: int((table["status"] == status).sum()) for status in STATUSES}
    fixed = ", ".join(f"{name} = {value}" for name, value in settings["fixed"].items())
    introduction = (
        f"{len(table):,} points, each on the same {settings['images']['count']:,} images"
        + f" in {settings['encodings']} encodings" * (settings["encodings"] > 1)
        + f"{f', at {fixed}' if fixed else ''}."
        + f" {counts['diverged']:,} diverged and {counts['failed']:,} failed; those have no values."
        * (counts["ok"] < len(table))
    )
    if settings["measures"].keys() & SPIKING and "saturated" not in settings["measures"]:
        introduction += f" {UNSCALED}"
    if noted := int(((table["status"] == "ok") & (table["cause"] != "")).sum()):
        introduction += f" {noted:,} lack some of their values; a table gives the cause."
    without = _without_frequency(table)
    if len(without):
        introduction += f" {len(without):,} have no frequency; a table says why."
    estimates = {key(results[name]): table[key(results[name])] for name in settings["measures"]}
    summary = {
        "points": len(table),
        "status": counts,
        "measures": {name: {"least": values.min(), "most": values.max()} for name, values in estimates.items()},
    }
    if "no_frequency" in table:
        places = without.iloc[:MOST_ROWS, : len(_varied(results))].assign(
            reason=without["no_frequency"].head(MOST_ROWS)
        )
        summary["no_frequency"] = {"points": len(without), "first": places.to_dict("records")}
    pictures, tables = list(_pictures(results)), list(_tables(results, table))
    return Report(settings["title"], introduction, pictures, tables, summary, as_csv(results), intervals=INTERVALS)


def _varied(results: xr.Dataset) -> list[str]:
    return ["network", *(name for varied in settings_of(results)["dimensions"].values() for name in varied)]


def _without_frequency(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["no_frequency"] != ""] if "no_frequency" in table else table.head(0)


def _pictures(results: xr.Dataset) -> Iterator[Picture]:
    dimensions = settings_of(results)["dimensions"]
    varied = [dim for dim in dimensions if dim not in ("seed", "sample") and results.sizes[dim] > 1]

    measures = list(settings_of(results)["measures"])
    views = [
        View(results, measures, varied[0], up=varied[1], networks=[network])
        for network in (results["network"].values[:MOST_FIGURES].tolist() if len(varied) > 1 else ())
    ]
    for along in [*varied[:1], *varied[2:MOST_FIGURES]] or ([] if "sample" in dimensions else ["network"]):
        views.append(View(results, measures, along, next((dim for dim in varied if dim != along), None)))
    views += [View(results, measures, parameter) for parameter in dimensions.get("sample", ())[:MOST_FIGURES]]
    columns = 2 if len(measures) == 4 else min(len(measures), 3)
    size = min(10, 2 + 4 * columns), 0.5 + 3.1 * -(-len(measures) // columns)
    for number, view in enumerate(views, 1):
        yield Picture(f"figure-{number}-{view.kind}", f"Figure {number}. {view.caption()}", view.draw(size, columns))


def _tables(results: xr.Dataset, table: pd.DataFrame) -> Iterator[Table]:
    measures = settings_of(results)["measures"]
    places = [axis_label(results, name) for name in _varied(results)]

    def listed(title: str, chosen: pd.DataFrame, headings: list[str], cells: list[list[str]]) -> Table:
        note = f"The first {MOST_ROWS} of {len(chosen):,}." if len(chosen) > MOST_ROWS else ""
        where = chosen.iloc[:MOST_ROWS, : len(places)].itertuples(index=False)
        named = [[f"{value:.6g}" if isinstance(value, float) else str(value) for value in row] for row in where]
        return Table(title, note, places + headings, [a + b for a, b in zip(named, cells, strict=True)])

    if len(faulty := table[table["cause"] != ""]):
        causes = faulty[["status", "cause"]].head(MOST_ROWS).to_numpy().tolist()
        yield listed("Points that lack values", faulty, ["status", "cause"], causes)
    if len(without := _without_frequency(table)):
        reasons = without[["no_frequency"]].head(MOST_ROWS).to_numpy().tolist()
        yield listed("Points with no frequency", without, ["reason"], reasons)
    columns = []
    for name, about in measures.items():
        values = results[name].values.reshape(-1, 3)[:MOST_ROWS]
        largest = np.nanmax(np.abs(values), initial=0) or 1
        digits = 1 if about["share"] else int(np.clip(2 - np.floor(np.log10(largest)), 0, 15))
        columns.append([cell(row, digits, about["share"]) for row in values])
    yield listed(
        "Points", table, [axis_label(results, name) for name in measures], [list(r) for r in zip(*columns, strict=True)]
    )
    yield Table(
        "Measures",
        "",
        ["measure", "name in files", "meaning"],
        [[words(results, name), name, results[name].description] for name in measures],
    )
