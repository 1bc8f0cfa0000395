"""The report of the stopping study, with our values beside the published ones."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from gabalab.protocols.decision.report import PUBLISHED
from gabalab.protocols.formatting import cell, points, statistics
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of
from gabalab.protocols.stop import figures

__all__ = ["report"]

FITTED = ["accuracy", "cost", "time", "spikes", "undecided"]
HEADINGS = ["Accuracy", "Given up (points)", "Mean time (ms)", "Mean spikes", "Run to the end"]
TRAINED_DECAY = 6  # ms; the main table is for the nearest decay


def report(results: xr.Dataset) -> Report:
    settings = settings_of(results)
    introduction = (
        "Every millisecond, a rule looks at the output spikes so far and may stop; a trial that has not stopped by "
        f"{settings['duration']} is decided then. At each decay, each rule's threshold is the lowest from which "
        f"accuracy on {settings['validation']['count']:,} validation images stays within "
        f"{100 * settings['tolerance']:g} points of the whole trial's. All the values are from "
        f"{settings['images']['count']:,} test images at {settings['rate']}, which had no part in the fit."
    )
    summary = {name: results[name] for name in ("network", "rule", "threshold", "temperature")}
    return Report(
        "Deciding online",
        introduction,
        list(_pictures(results)),
        [_comparison(results), *_tables(results)],
        {"decay_ms": results.decay, **summary, **statistics(results)},
        main=_main(results),
        intervals="Bands and brackets are 95% intervals, by bootstrap over test images.",
    )


def _main(results: xr.Dataset) -> Table:
    setting = results.sel(decay=TRAINED_DECAY, method="nearest")
    rows = [
        [line["label"] + f", {network}" * (setting.network.size > 1), *_cells(setting.sel(network=network, rule=rule))]
        for network in setting.network.values
        for rule, line in figures.RULES.items()
    ]
    title = f"The fitted rules at a decay of {setting.decay:.3g} ms"
    return Table(title, "With 95% intervals in brackets.", ["Rule", *HEADINGS], rows)


def _cells(fitted: xr.Dataset) -> list[str]:
    """One rule at one decay, under `HEADINGS`."""
    accuracy, cost, time, spikes, undecided = (fitted[name].values for name in FITTED)
    return [cell(accuracy, 2, True), points(cost, 2), cell(time), cell(spikes, 0), cell(undecided, percent=True)]


def _pictures(results: xr.Dataset) -> Iterator[Picture]:
    for place, network in enumerate(results.network.values):
        suffix = f"-network-{place + 1}" if place else ""
        for number, cost in enumerate(("time", "spikes"), 1):
            yield Picture(
                f"figure-{number}-accuracy-by-{cost}{suffix}",
                f"Figure {number}, {network}. Accuracy against {cost} as each threshold rises. Marks are the "
                "thresholds fitted on validation images. Each panel has its own x axis.",
                figures.plot_trade_off(results, cost, network),
            )
        yield Picture(
            f"figure-3-fitted{suffix}",
            f"Figure 3, {network}. What the fitted thresholds cost at each decay. The tolerance holds on the "
            "validation images, so a rule may pass it on the test images.",
            figures.plot_fitted(results, network),
        )


def _comparison(results: xr.Dataset) -> Table:
    published = {(name, decay): value for _, name, decay, value, _ in PUBLISHED}
    reaches = results.accuracy_curve >= 0.8
    least = {cost: results[f"{cost}_curve"].where(reaches, np.inf).min("candidate") for cost in ("time", "spikes")}
    rows = []
    for (name, decay), value in published.items():
        if decay in results.decay and name == "spiking_accuracy":
            ours = [cell(one, 2, True) for one in results.whole_accuracy.sel(decay=decay)]
            rows.append([f"Accuracy of the whole trial at {decay} ms", *ours, value])
        elif decay in results.decay and (cost := name.removeprefix("target_")) != name:
            for rule in ("deadline", "margin"):
                ours = [cell(one, 0) for one in least[cost].sel(decay=decay, rule=rule)]
                quantity = f"{'Time (ms)' if cost == 'time' else 'Spikes'} to 80% at {decay} ms, by {rule}"
                rows.append([quantity, *ours, value if rule == "deadline" else "not tried"])
    return Table(
        "Beside the published values",
        "'Decision Time and Gamma Cycles', in Eoin Murray's pinglab notebook, tries no online rule. Its cost of 80% "
        "accuracy is that of a fixed deadline chosen on test images, for its decision network. For this table alone "
        "ours is read likewise, as the least of the thresholds tried that reaches 80%.",
        ["", *results.network.values, "Published"],
        rows,
    )


def _tables(results: xr.Dataset) -> Iterator[Table]:
    for network in results.network.values:
        curve = results.sel(network=network)
        whole = [curve[name].variable for name in ("whole_accuracy", "voltage_accuracy", "whole_spikes", "temperature")]
        yield Table(
            f"{network}: the whole trial",
            "The temperature is the number of output spikes for each unit of log odds, as fitted for the score.",
            ["Decay (ms)", "Spiking readout", "Voltage readout", "Mean spikes", "Temperature"],
            [
                [f"{decay:.3g}", cell(spiking, 2, True), cell(voltage, 2, True), cell(spikes, 0), cell(temperature)]
                for decay, spiking, voltage, spikes, temperature in zip(curve.decay.values, *whole, strict=True)
            ],
        )
        for rule, line in figures.RULES.items():
            one = curve[[*FITTED, "threshold"]].sel(rule=rule)
            unit = {"score": "log odds", "deadline": "ms"}.get(rule, "spikes")
            rows = [
                [f"{decay:.3g}", cell(one.threshold.values[k], int(rule == "score")), *_cells(one.isel(decay=k))]
                for k, decay in enumerate(one.decay.values)
            ]
            yield Table(f"{network}: {line['label']}", "", ["Decay (ms)", f"Threshold ({unit})", *HEADINGS], rows)
