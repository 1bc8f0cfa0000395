"""The figure of some perturbations: a column for each, and a row for each measure."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import cycle
from string import ascii_uppercase

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from gabalab.analysis.plotting import CHANCE, COLOURS, MARKERS, accuracy_axis, band, entry, legend, panels
from gabalab.protocols.perturbation.changes import EXPERIMENTS

__all__ = ["plot_experiments"]

ROWS = {
    "accuracy": "Accuracy",
    "e_rate": "E rate (Hz)",
    "i_rate": "I rate (Hz)",
    "frequency": "Frequency (Hz)",
    "synchrony": "E synchrony",
}


def plot_experiments(results: xr.Dataset, experiments: Sequence[str], figure: Figure | None = None) -> Figure:
    """The levels stand at even steps. A dashed line is the untouched network, and a cross a level that failed."""
    figure, grid = panels(figure, len(ROWS), len(experiments), 8.2, sharex="col")
    rows, steps = np.reshape(np.array(grid), (len(ROWS), -1)), np.arange(results.sizes["step"])
    networks = list(zip(results["network"].values, cycle(COLOURS), cycle(MARKERS)))
    for letter, name, column in zip(ascii_uppercase, experiments, rows.T, strict=False):
        for network, colour, marker in networks:
            one = results.sel(experiment=name, network=network)
            for measure, axes in zip(ROWS, column, strict=True):
                band(axes, steps, one[measure], colour, marker=marker)
                axes.axhline(one[f"{measure}_control"].values[0], color=colour, linestyle="--", linewidth=0.8)
            column[0].plot(faults := steps[one["status"] != "ok"], np.zeros(len(faults)), "x", color=colour)
        written = [str(Fraction(level)) if name.startswith("pool") else f"{level:g}" for level in one["level"].values]
        column[0].set_title(f"{letter}  {EXPERIMENTS[name].title}")
        column[-1].set_xticks(steps, written, fontsize=8)
        column[-1].set_xlabel(EXPERIMENTS[name].level)
        accuracy_axis(column[0], float(results["chance"]))
        for axes in column[1:]:  # each has its own scale, or one runaway rate would flatten the row
            axes.set_ylim(np.array([-0.03, 1.08]) * axes.get_ylim()[1])
    for words, axes in zip(ROWS.values(), rows[:, 0], strict=True):
        axes.set_ylabel(words)
    entries = [entry(color=colour, marker=marker, label=network) for network, colour, marker in networks]
    entries += [entry(color="black", linestyle="--", linewidth=0.8, label="control: untouched"), entry(**CHANCE)]
    if (results["status"].sel(experiment=list(experiments)) != "ok").any():
        entries.append(entry(color="grey", marker="x", linestyle="", label="failed or diverged"))
    legend(figure, entries)
    figure.align_ylabels(rows[:, 0])
    return figure
