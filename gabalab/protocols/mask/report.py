"""The report of the masking study, with our values beside the published ones."""

from collections.abc import Iterator

import xarray as xr

from gabalab.protocols.formatting import cell, points, statistics
from gabalab.protocols.mask import figures
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of

__all__ = ["report"]

# (quantity, variable, retention, published value)
PUBLISHED = [
    ("PING", "ping_accuracy", 0.2, "68.7%"),
    ("ANN", "ann_accuracy", 0.2, "60.7%"),
    ("PING", "ping_accuracy", 0.1, "45%"),
    ("ANN", "ann_accuracy", 0.1, "about 45%"),
    ("PING less ANN, in points,", "difference", 0.05, "above 0"),
    ("PING", "ping_accuracy", 0.02, "chance"),
    ("ANN", "ann_accuracy", 0.02, "above chance"),
    ("ANN", "ann_accuracy", 0.005, "chance"),
]


def report(results: xr.Dataset) -> Report:
    settings = settings_of(results)
    introduction = (
        f"{results.image.size:,} images were binarised above 0, and each foreground pixel was kept with probability "
        f"q. The same masks were shown to {', '.join(results.network.values)}, at {settings['rate']} for "
        f"{settings['duration']}, and to {', '.join(results.control.values)}. Accuracies are means over those. A "
        "silent trial or a blank image scores chance."
    )
    names = ("retention", "sample", "sample_size", "network", "control", "stimulus")
    return Report(
        "Spatial evidence limits",
        introduction,
        list(_pictures(results)),
        list(_tables(results)),
        {name: results[name] for name in names} | statistics(results),
        main=_identical(results.sel(sample="all")),
        intervals="Bands and brackets are 95% intervals, by bootstrap over images. They do not cover the spread "
        "between trained networks.",
    )


def _pictures(results: xr.Dataset) -> Iterator[Picture]:
    yield Picture(
        "figure-1-calibration",
        "Figure 1. The ANN's accuracy over all the masks, and the foreground pixels that a mask leaves.",
        figures.plot_calibration(results),
    )
    yield Picture(
        "figure-2-comparison",
        "Figure 2. Both classifiers on the first mask of each image: on a sample of the published size, and on all.",
        figures.plot_comparison(results),
    )
    yield Picture(
        "figure-3-masks",
        "Figure 3. Example masks. A pixel that is kept at one retention is kept at every higher one.",
        figures.plot_masks(results),
    )
    yield Picture(
        "figure-4-bridge",
        f"Figure 4. The bridge to the rate curve, on {int(results.bridge_size):,} images, each from rest. A masked "
        "image and the whole binary image at q times the rate have the same expected number of input spikes. The "
        "image with its grey levels, as in the streaming study, has fewer.",
        figures.plot_bridge(results),
    )


def _tables(results: xr.Dataset) -> Iterator[Table]:
    samples = [results.sel(sample=sample) for sample in results.sample.values]
    rows = [
        [f"{quantity} at q = {q:g}", *(_written(one[name].sel(retention=q)) for one in samples), value]
        for quantity, name, q, value in PUBLISHED
        if q in results.retention
    ]
    if 0.2 in results.retention:
        rows.append(["Pixels left at q = 0.2", "", cell(results.visible.sel(retention=0.2)), "29.5"])
    yield Table(
        "Beside the published values",
        "The published values are from 'Temporal and spatial evidence limits of trained PING', in Eoin Murray's "
        "pinglab notebook: its streaming network and its own ANN, on 100 images. Neither set of weights is public.",
        ["", *(f"Ours, {int(one.sample_size):,} images" for one in samples), "Published"],
        rows,
    )
    yield _identical(results.sel(sample="small"))
    each = {str(one.network.values): one for one in results.network_accuracy.transpose("network", ...)}
    yield _table("Each PING network", each)
    each = {str(one.control.values): one for one in results.control_calibration.transpose("control", ...)}
    yield _table("Each ANN, over all the masks", each)


def _written(statistic: xr.DataArray) -> str:
    return points(statistic) if statistic.name == "difference" else cell(statistic, percent=True)


def _identical(sample: xr.Dataset) -> Table:
    rows = [
        [
            f"{one.retention:g}",
            *(_written(one[name]) for name in ("ping_accuracy", "ann_accuracy", "difference", "silent")),
        ]
        for one in (sample.sel(retention=q) for q in sample.retention.values)
    ]
    return Table(
        f"Accuracy on identical masks, {int(sample.sample_size):,} images",
        "q is the share of the foreground that is kept, and 95% intervals are in brackets.",
        ["q", "PING", "ANN", "PING less ANN (points)", "Silent PING trials"],
        rows,
    )


def _table(title: str, columns: dict[str, xr.DataArray]) -> Table:
    kept = next(iter(columns.values())).retention.values
    rows = [[f"{q:g}", *(cell(one.sel(retention=q), percent=True) for one in columns.values())] for q in kept]
    return Table(title, "", ["q", *columns], rows)
