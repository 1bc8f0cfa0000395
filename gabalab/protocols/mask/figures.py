"""The figures of the masking study. Each takes its results, and draws in `figure` if given one."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gabalab.analysis.plotting import CHANCE, COLOURS, accuracy_axis, band, entry, legend, log_axis, panels, points_axis
from gabalab.protocols.results import settings_of

__all__ = ["plot_bridge", "plot_calibration", "plot_comparison", "plot_masks"]

PING, ANN = COLOURS[:2]


def plot_calibration(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """The ANN's accuracy, and the pixels left, against retention."""
    figure, (accuracy, visible) = panels(figure, 1, 2, 3.6)
    for one in results.control_calibration.sel(statistic="estimate"):
        accuracy.plot(results.retention, one, color="grey", linewidth=0.6)
    band(accuracy, results.retention, results.calibration, ANN, marker="s", label="mean of the ANNs")
    accuracy.set(title=f"A  ANN, {settings_of(results)['masks']} masks an image", ylabel="Accuracy")
    accuracy_axis(accuracy, float(results.chance))
    band(visible, results.retention, results.visible, "black", marker="o")
    visible.set_yscale("symlog", linthresh=1, linscale=0.5)
    visible.yaxis.set_major_formatter("{x:g}")
    visible.set(title="B  What is left", ylabel="Foreground pixels in an image", ylim=(-0.05, None))
    for axes in (accuracy, visible):
        _retention_axis(axes, results)
    single = entry(color="grey", linewidth=0.6, label="each ANN")
    legend(figure, [*accuracy.get_legend_handles_labels()[0], single, entry(**CHANCE)])
    return figure


def plot_comparison(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """PING and the ANN on identical masks, for the small sample and for all the images."""
    figure, grid = panels(figure, 2, 2, 6, sharex=True, sharey="row", height_ratios=(3, 2))
    for column, sample in enumerate(results.sample.values):
        curve, (accuracy, difference) = results.sel(sample=sample), grid[column::2]
        band(accuracy, curve.retention, curve.ping_accuracy, PING, marker="o", label="PING, correct")
        band(accuracy, curve.retention, curve.ann_accuracy, ANN, marker="s", label="ANN, correct")
        band(accuracy, curve.retention, curve.silent, "grey", linestyle="--", label="PING, silent")
        accuracy.set_title(f"{'AB'[column]}  {int(curve.sample_size):,} images")
        accuracy_axis(accuracy, float(results.chance))
        band(difference, curve.retention, curve.difference, "black", marker="o")
        difference.set_title(f"{'CD'[column]}  Paired difference")
        points_axis(difference)
        _retention_axis(difference, results)
    grid[0].set_ylabel("Share of trials")
    grid[2].set_ylabel("PING less ANN (points)")
    legend(figure, [*grid[0].get_legend_handles_labels()[0], entry(**CHANCE)])
    return figure


def plot_masks(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """The masks that the classifiers saw, for the first images, at up to 12 retentions."""
    shown = results.example_mask.isel(retention=slice(None, None, results.retention.size // -12))
    rows, columns = shown.example.size, shown.retention.size
    figure, grid = panels(figure, rows, columns, 0.4 + 1.1 * rows)
    for (row, column), axes in zip(np.ndindex(rows, columns), grid, strict=True):
        axes.imshow(shown.values[column, row], cmap="Greys", vmin=-0.08, vmax=1)
        axes.axis("off")
        if row == 0:
            axes.set_title(f"q = {shown.retention.values[column]:g}", loc="center")
    return figure


def plot_bridge(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """The masked accuracy at r = q x the input rate, laid over the curves of accuracy against rate."""
    figure, (accuracy, gap) = panels(figure, 1, 2, 4.2, width_ratios=(3, 2))
    curve, rate = results.isel(retention=results.equivalent_rate.values > 0), settings_of(results)["rate"]
    styles = {
        "grey": (COLOURS[4], "^", "whole image, grey levels, at rate r"),
        "binary": ("black", "s", "whole image, binary, at rate r"),
        "masked": (PING, "o", f"masked, at {rate}, with r = q x {rate}"),
    }
    for stimulus, (colour, marker, label) in styles.items():
        band(accuracy, curve.equivalent_rate, curve.bridge.sel(stimulus=stimulus), colour, marker=marker, label=label)
    accuracy.set(title="A  PING, with fewer pixels or fewer spikes", ylabel="Accuracy")
    accuracy_axis(accuracy, float(results.chance))
    band(gap, curve.equivalent_rate, curve.bridge_gap, "0.4", marker="o")
    gap.set(title="B  At the same expected spike count", ylabel="Masked less whole and binary (points)")
    points_axis(gap)
    for axes in (accuracy, gap):
        log_axis(axes, "x", curve.equivalent_rate, (1, 3))
        axes.set_xlabel("Input rate r (Hz)")
    legend(figure, [*accuracy.get_legend_handles_labels()[0], entry(**CHANCE)])
    return figure


def _retention_axis(axes: Axes, results: xr.Dataset) -> None:
    """Logarithmic, with room for q = 0."""
    kept = results.retention.values
    least = kept[kept > 0].min(initial=1)
    axes.set_xscale("symlog", linthresh=least, linscale=0.35)
    axes.set_xlim(kept[0] / 1.2 if kept[0] else -0.2 * least, max(kept[-1], least) * 1.2)
    axes.minorticks_off()
    ticks = kept[:: -(-len(kept) // 12)]
    axes.set_xticks(ticks, [f"{q:g}" for q in ticks])
    axes.set_xlabel("Retention q")
