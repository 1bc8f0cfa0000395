"""The figures of the stopping study. Each takes its results, and draws in `figure` if given one."""

import math
from typing import Any

import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gabalab.analysis.plotting import COLOURS, band, entry, legend, panels, percent_axis, points_axis
from gabalab.protocols.decision.figures import decay_axis
from gabalab.protocols.results import settings_of

__all__ = ["plot_fitted", "plot_trade_off", "rules_in"]

# The first two nearly coincide, so the one is wide and pale, and the other is dashed.
RULES: dict[str, dict[str, Any]] = {
    "score": {"label": "score threshold", "color": COLOURS[5], "marker": "o", "linewidth": 2.5, "markersize": 6},
    "margin": {"label": "margin", "color": COLOURS[1], "marker": "s", "linewidth": 1, "linestyle": "--"},
    "volley": {"label": "margin at the end of a volley", "color": COLOURS[0], "marker": "^", "linewidth": 1},
    "deadline": {"label": "fixed deadline", "color": "black", "marker": "D", "linewidth": 1},
    "voltage": {"label": "voltage margin", "color": COLOURS[2], "marker": "v", "linewidth": 1.5},
    "voltage-deadline": {"label": "fixed deadline, voltage", "color": "grey", "marker": "d", "linewidth": 1},
}
LEVEL: dict[str, Any] = {"color": "grey", "linestyle": ":", "linewidth": 0.8}
COSTS = {"time": "Mean time to decide (ms)", "spikes": "Mean E and I spikes to decide"}
MOST_PANELS = 30


def rules_in(results: xr.Dataset) -> dict[str, dict[str, Any]]:
    """The label and line of each rule that a result has."""
    return {rule: RULES[rule] for rule in results.rule.values}


def plot_trade_off(
    results: xr.Dataset, cost: str = "time", network: str | None = None, figure: Figure | None = None
) -> Figure:
    """Accuracy against "time" or "spikes" as each rule's threshold rises, with a panel for each decay."""
    results = results.sel(network=network or results.network.values[0])
    decays = results.decay.values[:: math.ceil(results.decay.size / MOST_PANELS)]
    columns = min(math.ceil(math.sqrt(len(decays))), 5)
    rows = math.ceil(len(decays) / columns)
    figure, grid = panels(figure, rows, columns, 2.2 + 1.6 * rows, sharey=True)
    for axes, decay in zip(grid, decays, strict=False):
        setting = results.sel(decay=decay, statistic="estimate")
        axes.axhline(float(setting.voltage_accuracy), **LEVEL)
        for rule, line in rules_in(results).items():
            one = setting.sel(rule=rule)
            axes.plot(one[f"{cost}_curve"].values, one.accuracy_curve.values, markevery=[], **line)
            axes.plot(one[cost].values, one.accuracy.values, zorder=3, **line)
        axes.set(title=f"Decay {decay:.3g} ms", xlim=(0, None))
        axes.xaxis.set(major_locator=MaxNLocator(3, steps=[1, 2, 4, 5]), major_formatter="{x:,g}")
    for axes in grid[len(decays) :]:
        axes.set_visible(False)
    whole = results.voltage_accuracy.sel(statistic="estimate").values
    grid[0].set(ylim=(max(whole.min() - 0.15, 0), min(whole.max() + 0.02, 1.005)))
    percent_axis(grid[0])
    figure.supxlabel(COSTS[cost], fontsize="medium")
    figure.supylabel("Accuracy on test images", fontsize="medium")
    entries = [*(entry(**line) for line in rules_in(results).values()), entry(label="whole trial, voltage", **LEVEL)]
    legend(figure, entries, bands=False, title="Marks are at the fitted thresholds")
    return figure


def plot_fitted(results: xr.Dataset, network: str | None = None, figure: Figure | None = None) -> Figure:
    """The time, spikes and accuracy given up at the fitted thresholds, against decay."""
    tolerance = settings_of(results)["tolerance"]
    results = results.sel(network=network or results.network.values[0])
    rows = math.ceil(results.rule.size / 2)
    figure, (time, spikes, *costs) = panels(
        figure, 1 + rows, 2, 4 + 1.5 * rows, sharex=True, height_ratios=(2, *[1] * rows)
    )
    for letter, cost, (rule, line) in zip("CDEFGH", costs, rules_in(results).items(), strict=False):
        style = {name: value for name, value in line.items() if name != "color"}
        for axes, name in ((time, "time"), (spikes, "spikes"), (cost, "cost")):
            band(axes, results.decay, results[name].sel(rule=rule), line["color"], **style)
        cost.axhline(tolerance, **LEVEL)
        cost.set(title=f"{letter}  Accuracy given up: {line['label']}", ylabel="Points")
        cost.sharey(costs[0])
        points_axis(cost)
    costs[0].autoscale(axis="y")
    for axes, name, title in ((time, "time", "A  Time"), (spikes, "spikes", "B  Spikes")):
        axes.set(title=title, ylabel=COSTS[name], ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.yaxis.set_major_formatter("{x:,g}")
    for axes in costs[-2:]:
        decay_axis(axes, results)
    legend(figure, [*time.get_legend_handles_labels()[0], entry(label="tolerance", **LEVEL)])
    figure.align_ylabels()
    return figure
