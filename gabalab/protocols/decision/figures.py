"""The five figures of the decision-time study. Each takes its results, and draws in `figure` if given one."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gabalab.analysis.plotting import COLOURS, LINES, MARKERS, band, entry, legend, log_axis, panels, percent_axis
from gabalab.protocols.decision.measures import READOUTS
from gabalab.protocols.results import settings_of

__all__ = [
    "CONDITIONS",
    "decay_axis",
    "plot_cost",
    "plot_decisions",
    "plot_dynamics",
    "plot_score_by_time",
    "plot_score_by_volley",
]

CONDITIONS = {"ping": "PING", "constant-charge": "constant inhibitory charge", "loop-off": "loop off"}
GROUPS = {"below 30 Hz": (0, 30), "30 to 60 Hz": (30, 60), "60 Hz and above": (60, np.inf)}
GROUP_LINES = ((COLOURS[4], "-"), (COLOURS[0], "--"), ("black", "-"), ("grey", ":"))  # the last has no rhythm
VOLTAGE: dict[str, Any] = {"color": "black", "linestyle": ":", "marker": "x", "markersize": 4, "zorder": 4}
BACKING = {"color": "white", "alpha": 0.7, "pad": 0}
TRIALS = LinearSegmentedColormap.from_list("trials", ["0.93", "0.5"])  # light, so that lines show on it


def plot_dynamics(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """Figure 1: spectral peak, E participation and E rate against decay."""
    figure, (peak, participation, rate) = panels(figure, 1, 3, 3.7)
    for curve, colour, line in _curves(results):
        for axes, name in ((peak, "peak"), (participation, "e_participation"), (rate, "e_rate")):
            band(axes, curve.decay, curve[name], colour, **line)
        flagged = curve.isel(decay=curve.harmonic.values)
        peak.plot(flagged.decay, flagged.peak.sel(statistic="estimate"), "kx", markersize=7)
    peak.set(title="A  Rhythm", ylabel="Spectral peak (Hz)", ylim=(0, 1.05 * peak.get_ylim()[1]))
    highest = 1.1 * participation.get_ylim()[1]
    participation.set(title="B  Participation", ylabel="E cells that fire in a cycle", ylim=(0, highest))
    percent_axis(participation)
    rate.set(title="C  Firing", ylabel="Rate of an E cell (Hz)")
    log_axis(rate, "y", results.e_rate)
    for axes in (peak, participation, rate):
        decay_axis(axes, results)
    for axes, name in ((peak, "peak"), (participation, "e_participation")):
        if results[name].isnull().all():
            _nothing(axes, "No rhythm")
    cross = entry(color="k", marker="x", markersize=7, linestyle="", label="peak is a harmonic")
    _legend(figure, results.e_rate, *[cross] * bool(results.harmonic.any()))
    return figure


def plot_score_by_time(results: xr.Dataset, network: str | None = None, figure: Figure | None = None) -> Figure:
    """Figure 2: the correct digit's score against time, for the first images."""
    return _scores(results, network, figure, "score", "time", "Time (ms)")


def plot_score_by_volley(results: xr.Dataset, network: str | None = None, figure: Figure | None = None) -> Figure:
    """Figure 3: that score against the number of completed volleys."""
    figure = _scores(results, network, figure, "volley_score", "volleys", "Completed volleys")
    figure.axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_decisions(results: xr.Dataset, network: str | None = None, figure: Figure | None = None) -> Figure:
    """Figure 4: the time and the volley of lasting correct decisions against frequency."""
    figure, (time, volleys, left) = panels(figure, 1, 3, 4.4, width_ratios=(1, 1, 1.1))
    results = results.sel(network=[network or results.network.values[0]], condition=results.condition != "loop-off")
    ping = results.sel(condition="ping").squeeze("network")
    frequency = ping.trial_frequency.values.ravel()
    volleys.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes, name in ((time, "decision_time"), (volleys, "decision_volleys")):
        values = ping[f"trial_{name}"].values.ravel()
        kept = np.isfinite(frequency + values)
        if kept.any():
            across = np.geomspace(frequency[kept].min() / 1.01, frequency[kept].max() * 1.01, 41)
            up = np.linspace(0, ping.time.values[-1], 51) if axes is time else np.arange(0.5, values[kept].max() + 1)
            tally = np.histogram2d(frequency[kept], values[kept], (across, up))[0].T
            shades = LogNorm(1, max(tally.max(), 10))
            mesh = axes.pcolormesh(across, up, tally, cmap=TRIALS, norm=shades, rasterized=True)
            scale = figure.colorbar(mesh, ax=axes, location="bottom", aspect=35, format="{x:,g}")
            scale.set_label("PING trials in a bin")
            scale.minorticks_off()
        else:
            _nothing(axes, "No such trial")
        for curve, colour, line in _curves(results):
            band(axes, curve.frequency.sel(statistic="estimate"), curve[name], colour, **line)
        if f"voltage_{name}" in ping:
            medians = ping.sel(statistic="estimate")
            axes.plot(medians.frequency.values, medians[f"voltage_{name}"].values, **VOLTAGE)
        log_axis(axes, "x", np.append(frequency[kept], results.frequency), (1, 2, 3, 5))
        axes.set_xlabel("Volley frequency (Hz)")
    time.set(title="A  Time", ylabel="Lasting correct decision (ms)")
    volleys.set(title="B  Volleys", ylabel="Volley of that decision")

    trials = ping.trials.sum("decay").values
    left.barh(np.arange(len(trials)), trials, height=0.35, color=COLOURS[0])
    for place, (rule, count) in enumerate(zip(ping.rule.values, trials, strict=True)):
        left.text(0, place - 0.25, f"{count:,.0f}  {rule}", va="bottom", fontsize=8)
    left.set(title="C  Trials left after each rule", ylim=(len(trials) - 0.5, -0.7))
    left.axis("off")
    voltage = [entry(label="PING, voltage readout", **VOLTAGE)] if "voltage_decision_time" in ping else []
    _legend(figure, results.decision_time, *voltage)
    return figure


def plot_cost(results: xr.Dataset, figure: Figure | None = None) -> Figure:
    """Figure 5: the time and the spikes that it takes to reach the target accuracy, in a row for each readout."""
    prefixes = [prefix for prefix in reversed(READOUTS) if f"{prefix}target_time" in results]
    figure, grid = panels(figure, len(prefixes), 3, 0.7 + 3 * len(prefixes), sharex="col", sharey="col")
    for row, prefix in enumerate(prefixes):
        _cost_row(results, prefix, grid[3 * row : 3 * row + 3], ascii_uppercase[3 * row : 3 * row + 3])
    trade, time, split = grid[:3]
    trade.set_xlim(0, 1.12 * trade.get_xlim()[1])
    for axes in (trade, time, split):
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    _legend(figure, results[f"{prefixes[0]}target_time"])
    return figure


def _cost_row(results: xr.Dataset, prefix: str, row: Sequence[Axes], letters: str) -> None:
    trade, time, split = row
    marks: dict[str, dict[str, Any]] = {
        "e": {"marker": "D", "markersize": 4},
        "i": {"marker": "v", "markersize": 5, "markerfacecolor": "white"},
    }
    target = f"{100 * settings_of(results)['target']:g}%"
    for curve, colour, line in _curves(results):
        (x, *across), (y, *up) = (
            curve[prefix + name].transpose("statistic", ...).values for name in ("target_time", "target_spikes")
        )
        trade.errorbar(x, y, np.abs(up - y), np.abs(across - x), "none", ecolor=colour, alpha=0.3, linewidth=0.8)
        trade.plot(x, y, color=colour, **line)
        band(time, curve.decay, curve[f"{prefix}target_time"], colour, **line)
        if curve.condition == "ping":
            for population, mark in marks.items():
                band(split, curve.decay, curve[f"{prefix}target_{population}_spikes"], colour, **line | mark)
            reached = np.flatnonzero(np.isfinite(x) & bool(curve.network == results.network[0]))
            for k in {*reached[:1], *reached[-1:]}:
                words = f"decay\n{curve.decay.values[k]:.3g} ms"
                trade.annotate(words, (x[k], y[k]), (5, 5), textcoords="offset points", fontsize=8, bbox=BACKING)
    trade.set(title=f"{letters[0]}  {READOUTS[prefix].capitalize()}", xlabel=f"Time to {target} (ms)")
    trade.set_ylabel(f"E and I spikes to {target}")
    time.set(title=f"{letters[1]}  Its time", ylabel=f"Time to {target} (ms)")
    split.set(title=f"{letters[2]}  PING's spikes, by population", ylabel=f"Spikes to {target}")
    split.legend(handles=[entry(color=COLOURS[0], label=name.upper(), **marks[name]) for name in marks])
    for axes in (time, split):
        decay_axis(axes, results)
    for axes in (trade, split):
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    for axes in row:
        axes.tick_params(labelbottom=True)
        if results[f"{prefix}target_time"].sel(statistic="estimate").isnull().all():
            _nothing(axes, f"No value for {target}")


def _scores(
    results: xr.Dataset, network: str | None, figure: Figure | None, name: str, along: str, label: str
) -> Figure:
    ping = results.sel(network=network or results.network.values[0], condition="ping")
    frequency, examples = ping.frequency.sel(statistic="estimate").values, ping.example.values
    figure, grid = panels(figure, -(-len(examples) // 3), min(len(examples), 3), 6.5, sharex=True, sharey=True)
    groups = {group: (low <= frequency) & (frequency < high) for group, (low, high) in GROUPS.items()}
    groups["no rhythm"] = np.isnan(frequency)
    lines: dict[str, dict[str, Any]] = {
        group: {"color": colour, "linestyle": dashes, "linewidth": 2, "label": group}
        for group, (colour, dashes) in zip(groups, GROUP_LINES, strict=True)
        if groups[group].any()
    }
    for place, (axes, image) in enumerate(zip(grid, examples, strict=False)):
        for group, line in lines.items():
            curves = ping[name].values[groups[group], place]
            axes.plot(ping[along].values, curves.T, color=line["color"], linewidth=0.5, alpha=0.4)
            axes.plot(ping[along].values, curves.mean(axis=0), zorder=3, **line)
        axes.set_title(f"{ascii_uppercase[place]}  Image {image}, digit {ping.label.values[place]}")
    for axes in grid[len(examples) :]:
        axes.set_visible(False)
    grid[0].set_ylim(-0.03, 1.03)
    figure.supxlabel(label, fontsize="medium")
    figure.supylabel("Score of the correct digit", fontsize="medium")
    title = "Volley frequency: each decay (thin) and their mean (thick)"
    legend(figure, [entry(**line) for line in lines.values()], bands=False, title=title)
    return figure


def decay_axis(axes: Axes, results: xr.Dataset) -> None:
    """Make the x axis that of the inhibitory decay."""
    log_axis(axes, "x", results.decay, (1, 2, 3, 6))
    axes.set_xlabel("Inhibitory decay (ms)")


def _curves(results: xr.Dataset) -> Iterator[tuple[xr.Dataset, str, dict[str, Any]]]:
    """Each network and condition along the decays, with its colour, and its line and marker."""
    for n, network in enumerate(results.network.values):
        for condition in reversed(results.condition.values):
            k = list(CONDITIONS).index(condition)
            line = {"linestyle": LINES[n % len(LINES)], "marker": MARKERS[k]}
            yield results.sel(network=network, condition=condition), COLOURS[k], line


def _nothing(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", transform=axes.transAxes)
    axes.tick_params(which="both", left=False, bottom=False, labelleft=False, labelbottom=False)


def _legend(figure: Figure, shown: xr.DataArray, *more: Line2D) -> None:
    """Name the conditions that have something to show, and the networks if there are several."""
    entries = [
        entry(color=COLOURS[k], marker=MARKERS[k], label=label)
        for k, (condition, label) in enumerate(CONDITIONS.items())
        if condition in shown.condition and shown.sel(condition=condition, statistic="estimate").notnull().any()
    ]
    if shown.network.size > 1:
        names = enumerate(shown.network.values)
        entries += [entry(color="grey", linestyle=LINES[n % len(LINES)], label=name) for n, name in names]
    legend(figure, [*entries, *more])
