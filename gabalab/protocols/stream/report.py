"""The report of the streaming study, with our values beside the published ones."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from gabalab.protocols.formatting import cell, points, statistics
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of
from gabalab.protocols.stream import figures

__all__ = ["report"]

# Accuracy at 200 ms by rate in Hz, for the networks trained at a fixed rate and across rates.
PUBLISHED = {
    0.5: ("chance", "26.0%"),
    1: ("16.7%", "50.2%"),
    2: ("49.7%", "70.0%"),
    3: ("67.3%", ""),
    5: ("", "82.7%"),
    10: ("87.3%", ""),
    25: ("91.6% (with a reset)", "88.5%"),
}
TRAINED_RATE = 25  # Hz; the main table is for the nearest rate


def report(results: xr.Dataset) -> Report:
    settings = settings_of(results)
    names = [network["name"] for network in settings["networks"]]
    window = f"the last {settings['window']}" if settings["window"] else "a trailing window of its own duration"
    introduction = (
        f"At each of {results.duration.size} durations and {results.rate.size} input rates, the same "
        f"{results.image.size:,} images were shown in streams of {settings['digits']}, shared between "
        f"{', '.join(names)}, with frozen weights and no reset. Each digit was read from the mean output voltage over "
        f"{window}. A segment with no input spike or no E spike is silent, and scores chance."
    )
    coordinates = {"duration_ms": results.duration, "rate_hz": results.rate, "level": results.level}
    return Report(
        "Temporal evidence limits",
        introduction,
        list(_pictures(results, names[0])),
        [_comparison(results), *_floors(results), *_grids(results)],
        coordinates | statistics(results),
        main=_main(results),
        intervals="Bands and brackets are 95% intervals, by bootstrap over streams.",
    )


def _pictures(results: xr.Dataset, network: str) -> Iterator[Picture]:
    yield Picture(
        "figure-1-stream",
        f"Figure 1. The first five images as one stream, on {network}. The probabilities are the softmax of the mean "
        "output voltage over a trailing window as long as the current digit. The rival is the other class "
        "that rises highest.",
        figures.plot_stream(results, "steady"),
    )
    yield Picture(
        "figure-2-varied-stream",
        "Figure 2. The next five, each with its own duration and rate. The window changes with the digit.",
        figures.plot_stream(results, "varied"),
    )
    yield Picture(
        "figure-3-grid",
        "Figure 3. Every duration and rate. The frame holds the range of the published grid: from {} ms and {} Hz "
        "up.".format(*figures.PUBLISHED_GRID),
        figures.plot_grid(results),
    )
    yield Picture(
        "figure-4-rate-curve",
        "Figure 4. The longest duration against the input rate. A floor is the least rate that reaches an accuracy.",
        figures.plot_rate_curve(results),
    )
    yield Picture(
        "figure-5-carry-over",
        "Figure 5. The same input spikes with and without a reset before each digit. The loss is counted from the "
        "longest duration with a reset. Carry-over below 0 means that a running network reads better than one that "
        "starts from rest. C and D leave out each stream's first digit, and D any loss not clearly above 5 points.",
        figures.plot_carry_over(results),
    )


def _comparison(results: xr.Dataset) -> Table:
    rows = []
    for rate, published in PUBLISHED.items():
        if 200 in results.duration and rate in results.rate:
            ours = results.sel(duration=200, rate=rate)
            both = (cell(ours[name], percent=True) for name in ("accuracy", "reset_accuracy"))
            rows.append([f"Accuracy at 200 ms and {rate:g} Hz", *both, *published])
    within = (results.rate.values >= 5) & (results.rate.values <= 200)
    if 10 in results.duration and within.any():
        brief = results.sel(duration=10, statistic="estimate").isel(rate=within)
        spans = (
            f"{cell(brief[name].min(), percent=True)} to {cell(brief[name].max(), percent=True)}"
            for name in ("accuracy", "reset_accuracy")
        )
        rows.append(["Accuracy at 10 ms, over 5 to 200 Hz", *spans, "16.8% to 62.7%", ""])
    return Table(
        "Beside the published values",
        "The published values are from Eoin Murray's pinglab notebook: 'Temporal and spatial evidence limits of "
        "trained PING' for its streaming network, trained at 25 Hz, and its later variable-rate network. Their "
        "weights are not public. The failure floor below 15 ms that the text reports was later withdrawn.",
        ["", "Ours", "Ours, with a reset", "Published: streaming network", "Published: variable-rate network"],
        rows,
    )


def _main(results: xr.Dataset) -> Table:
    rate = results.rate.values[np.abs(results.rate.values - TRAINED_RATE).argmin()]
    duration = results.duration.values[-1]
    rows = [
        [f"Duration at {rate:g} Hz (ms)", *_floor_cells(results.duration_floor.sel(rate=rate), results.duration)],
        [f"Rate at {duration:g} ms (Hz)", *_floor_cells(results.rate_floor.sel(duration=duration), results.rate)],
    ]
    header = ["", *(f"{level:.0%}" for level in results.level.values)]
    return Table("The least that reaches each accuracy", "With 95% intervals in brackets.", header, rows)


def _floors(results: xr.Dataset) -> Iterator[Table]:
    for name, along in (("duration", "rate"), ("rate", "duration")):
        floors = results[f"{name}_floor"]
        yield Table(
            f"Floors in {name} ({floors.units})",
            f"The least {name} at which accuracy reaches each level, interpolated on a log scale.",
            [f"{along.capitalize()} ({results[along].units})", *(f"{level:.0%}" for level in results.level.values)],
            [[f"{x:g}", *_floor_cells(floors.sel({along: x}), results[name])] for x in results[along].values],
        )


def _floor_cells(floors: xr.DataArray, tested: xr.DataArray) -> Iterator[str]:
    """The floor of each level. It is 0 below the values that were tested, and NaN above them."""
    positive = tested.values[tested.values > 0]
    ends = {True: f"above {tested.values[-1]:g}", False: f"{positive.min(initial=np.inf):g} or less"}
    for statistic in floors.transpose("level", "statistic").values:
        x, low, high = (f"{value:.3g}" if value > 0 else ends[bool(np.isnan(value))] for value in statistic)
        yield x if x == low == high else f"{x} [{low}, {high}]"


def _grids(results: xr.Dataset) -> Iterator[Table]:
    def grid(name: str, in_points: bool = False) -> tuple[list[str], list[list[str]]]:
        values = results[name].sel(rate=figures.strongest(results)).transpose("duration", "rate", "statistic")
        rows = zip(values.duration.values, values.variable, strict=True)
        write = points if in_points else partial(cell, percent=True)
        header = ["Duration (ms)", *(f"{rate:g} Hz" for rate in values.rate.values)]
        return header, [[f"{duration:g}", *map(write, row)] for duration, row in rows]

    later = "Each stream's first digit is left out."
    yield Table("Accuracy", "The lower rates are in figure 3 and summary.json.", *grid("accuracy"))
    yield Table("Carry-over (points)", f"Accuracy with a reset, less that without. {later}", *grid("carry_over", True))
    yield Table("Carry-over as a share of the loss", later, *grid("carry_over_share"))
    yield Table("Segments misread as the digit before", later, *grid("names_previous"))
