"""The figures of the rhythm study. Each takes its results, and draws in `figure` if given one."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from gabalab.analysis.plotting import COLOURS, MARKERS, POPULATIONS, edges, entry, legend, log_axis, panels
from gabalab.protocols.oscillation.experiment import VARIATIONS
from gabalab.protocols.oscillation.measures import EXAMPLE_CELLS

__all__ = ["plot_maps", "plot_period", "plot_rasters", "plot_variations"]

DRIVE, DECAY, PERIOD = "Drive (μS)", "Inhibitory decay (ms)", "Period (ms)"
MAPS = {"frequency": "Frequency (Hz)", "synchrony": "E synchrony", "locking": "Locking to the drive"}
MOST_LINES = 4
MOST_TICKS = 5


def plot_rasters(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """Some E and I cells under each waveform, at the middle drive and decay."""
    figure, grid = panels(figure, results.sizes["waveform"], 1, 0.8 + 1.6 * results.sizes["waveform"], sharex=True)
    for k, axes in enumerate(grid):
        for (prefix, colour), first in zip(POPULATIONS.items(), (0, EXAMPLE_CELLS), strict=True):
            mine = results[f"example_{prefix}_waveform"].values == k
            time, cell = (results[f"example_{prefix}_{name}"].values[mine] for name in ("time", "cell"))
            axes.plot(time, first + cell, ".", color=colour, ms=1.5, label=f"{prefix.upper()} cells")
        axes.set(title=f"{'ABC'[k]}  {results['waveform'].values[k].capitalize()} drive", ylabel="Cell")
    grid[-1].set_xlabel("Time (ms)")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=5)
    return figure


def plot_maps(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """Frequency, synchrony and locking over drive and decay. Contours are the theory's frequency under tonic drive."""
    count, drive, decay = results.sizes["waveform"], results["drive"].values, results["decay"].values
    figure, grid = panels(figure, len(MAPS), count, 8, sharex=True, sharey=True)
    corners, shades = (edges(decay, log=True), edges(drive, log=True)), colormaps["viridis"].with_extremes(bad="0.85")
    for row, (name, words) in enumerate(MAPS.items()):
        values, shown = results[name].sel(statistic="estimate").values, grid[row * count : (row + 1) * count]
        scale = Normalize(0, np.nanmax(values, initial=1))
        for axes, one in zip(shown, values, strict=True):
            mesh = axes.pcolormesh(*corners, one, cmap=shades, norm=scale, rasterized=True)
        figure.colorbar(mesh, ax=shown, label=words)
        shown[0].set_ylabel(DRIVE)
    for which, values in (("x", decay), ("y", drive)):
        log_axis(grid[0], which, values)
        ticks = values[:: -(-len(values) // MOST_TICKS)]
        getattr(grid[0], f"set_{which}ticks")(ticks, [f"{tick:.2g}" for tick in ticks])
    grid[0].minorticks_off()
    grid[0].set(xlim=corners[0][[0, -1]], ylim=corners[1][[0, -1]])
    predicted = 1000 / results["predicted_period"].values
    for letter, top, bottom, waveform in zip("ABC", grid, grid[-count:], results["waveform"].values, strict=False):
        top.set_title(f"{letter}  {waveform.capitalize()} drive")
        bottom.set_xlabel(DECAY)
        if min(predicted.shape) > 1 and np.isfinite(predicted).any():
            contours = top.contour(decay, drive, predicted, levels=[10, 20, 40, 60, 80], colors="white", linewidths=1)
            for mark in (contours, *top.clabel(contours, fmt="%g Hz", fontsize=8)):
                mark.set_path_effects([withStroke(linewidth=2, foreground="0.25")])  # white is lost on yellow
    return figure


def plot_period(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """The simulated period under the first waveform, as points, over the predicted one, as lines."""
    figure, grid = panels(figure, 1, 3, 3.7)
    first = results.isel(waveform=0)
    simulated = first["period"].sel(statistic="estimate")
    for axes, along, by, words in ((grid[0], "decay", "drive", DECAY), (grid[1], "drive", "decay", DRIVE)):
        for k, place in enumerate(np.unique(np.linspace(0, first.sizes[by] - 1, MOST_LINES).round().astype(int))):
            name = f"{first[by].values[place]:.2g} {first[by].units.replace('u', 'μ')}"
            axes.plot(first[along], first["predicted_period"].isel({by: place}), color=COLOURS[k], linewidth=1)
            axes.plot(first[along], simulated.isel({by: place}), MARKERS[k], color=COLOURS[k], label=name)
        axes.set(title=f"{'AB'[along == 'drive']}  Against {along}", xlabel=words, ylabel=PERIOD, ylim=(0, None))
        axes.legend(title=by.capitalize(), frameon=True, fontsize=8, handletextpad=0.2)  # framed, unlike the data
    grid[2].axline((0, 0), slope=1, color="grey", linewidth=0.8)
    grid[2].plot(first["predicted_period"].values.ravel(), simulated.values.ravel(), "k.", ms=3)
    grid[2].set(title="C  Every point of the map", xlabel="Predicted period (ms)", ylabel="Simulated period (ms)")
    legend(figure, _key("black"), bands=False)
    return figure


def plot_variations(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """Period and synchrony as the delay, the spread and the coupling within each population are varied."""
    count = results.sizes["variation"]
    figure, grid = panels(figure, 2, count, 5, sharex="col", sharey="row")
    for k, name in enumerate(results["variation"].values):
        one, (period, synchrony) = results.isel(variation=k), grid[k::count]
        period.plot(one["level"], one["varied_predicted_period"], color=COLOURS[0], linewidth=1)
        for axes, measure in ((period, "varied_period"), (synchrony, "varied_synchrony")):
            estimate, low, high = one[measure].values
            axes.vlines(one["level"], low, high, color=COLOURS[0])
            axes.plot(one["level"], estimate, "o", color=COLOURS[0])
        period.set_title(f"{'ABCD'[k]}  {VARIATIONS[name][0].partition(' (')[0]}")
        synchrony.set(xlabel=VARIATIONS[name][0], ylim=(0, 1.02))
    grid[0].set(ylabel=PERIOD, ylim=(0, 1.15 * grid[0].get_ylim()[1]))
    grid[count].set_ylabel(MAPS["synchrony"])
    bars = entry(color=COLOURS[0], marker="|", markersize=10, linestyle="", label="95% interval, if wider than its dot")
    legend(figure, [*_key(COLOURS[0]), bars], bands=False)
    return figure


def _key(colour: str) -> list[Line2D]:
    simulation = entry(color=colour, marker="o", linestyle="", label="simulation")
    return [simulation, entry(color=colour, linewidth=1, label="theory")]
