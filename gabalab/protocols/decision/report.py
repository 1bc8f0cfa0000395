"""The report of the decision-time study, with our values beside the published ones."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from gabalab.models.readout import MOST_SATURATED, UNSCALED
from gabalab.protocols.decision import figures
from gabalab.protocols.decision.measures import READOUTS, RULES
from gabalab.protocols.formatting import cell, statistics
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of

__all__ = ["report", "saturation_note"]

# Both are from Eoin Murray's pinglab notebook, which publishes no weights.
DECISION, STREAMING = "decision network", "streaming network"

# (quantity, variable, decay in ms, published value, published network)
PUBLISHED = [
    ("Accuracy, voltage readout", "accuracy", 6, "91.6%", STREAMING),
    ("Accuracy, voltage readout", "accuracy", 6, "89.5%", DECISION),
    *(
        ("Accuracy, spiking readout", "spiking_accuracy", decay, value, DECISION)
        for decay, value in ((3, "91.78%"), (6, "90.82%"), (12, "88.98%"), (30, "84.30%"))
    ),
    ("Spectral peak (Hz)", "peak", 3, "100.2", DECISION),
    ("Spectral peak (Hz)", "peak", 6, "59.8", DECISION),
    ("Spectral peak (Hz)", "peak", 6, "about 44", STREAMING),
    ("Spectral peak (Hz)", "peak", 30, "17.7", DECISION),
    ("Volley frequency (Hz)", "frequency", 3, "about 107", DECISION),
    ("Volley frequency (Hz)", "frequency", 30, "about 15", DECISION),
    ("E rate (Hz)", "e_rate", 3, "26.0 (26,589 spikes/s)", DECISION),
    ("E rate (Hz)", "e_rate", 6, "16.55", DECISION),
    ("E rate (Hz)", "e_rate", 6, "10.4", STREAMING),
    ("E rate (Hz)", "e_rate", 30, "5.3 (5,377 spikes/s)", DECISION),
    *(
        ("E and I spikes a trial", "spikes", decay, value, DECISION)
        for decay, value in ((3, "25,152"), (6, "15,933"), (12, "9,565"), (30, "4,897"))
    ),
    ("Time to 80% (ms)", "target_time", 3, "38", DECISION),
    ("Time to 80% (ms)", "target_time", 30, "144", DECISION),
    ("Spikes to 80%", "target_spikes", 3, "5,135", DECISION),
    ("Spikes to 80%", "target_spikes", 30, "3,706", DECISION),
]
PUBLISHED_TRIALS = dict(zip(RULES, ("95,000", "84,284", "84,237", "not given", "80,341"), strict=True))

# variable: (heading, digits, as a percentage)
TIMING = {
    "decision_time": ("Median decision (ms)", 1, False),
    "decision_volleys": ("Its volley", 0, False),
    "target_time": ("Time to target (ms)", 0, False),
    "target_spikes": ("Spikes to target", 0, False),
    "target_e_spikes": ("of which E", 0, False),
    "target_i_spikes": ("of which I", 0, False),
}
VOLTAGE = {"accuracy": ("Accuracy", 1, True), **{f"voltage_{name}": column for name, column in TIMING.items()}}
SPIKING = {"spiking_accuracy": ("Accuracy", 1, True), **TIMING, "saturated": ("Saturated steps", 1, True)}
RHYTHM = {
    "peak": ("Spectral peak (Hz)", 1, False),
    "frequency": ("Volleys (Hz)", 1, False),
    "accepted": ("Accepted trials", 1, True),
    "e_rate": ("E rate (Hz)", 1, False),
    "i_rate": ("I rate (Hz)", 1, False),
    "e_participation": ("E participation", 1, True),
    "e_repeats": ("Active E cells that fire again in the cycle", 1, True),
    "i_repeats": ("Active I cells that do", 1, True),
}
COLUMNS = VOLTAGE | SPIKING | RHYTHM


def report(results: xr.Dataset) -> Report:
    settings = settings_of(results)
    introduction = (
        f"{results.image.size} images, each encoded {settings['encodings']} times at {settings['rate']} for "
        f"{settings['duration']}, were shown to {', '.join(results.network.values)} with frozen weights, at "
        f"{results.decay.size} inhibitory decays. Every decay got the same input spikes."
    )
    if settings["controls"]:
        introduction += (
            " One control scales the I-to-E weights by the trained decay over the decay, which holds a spike's "
            "inhibitory charge constant. The other turns the E-I loop off in the same network, with no retraining."
        )
    return Report(
        "Decision time and gamma cycles",
        introduction + saturation_note(results) + _volley_note(results),
        list(_pictures(results)),
        [_comparison(results), *_tables(results)],
        {
            "decay_ms": results.decay,
            "networks": {name: _summary(results.sel(network=name)) for name in results.network.values},
        },
        main=_main(results),
        intervals="Bands, bars and brackets are 95% intervals, by bootstrap over images.",
    )


def saturation_note(results: xr.Dataset) -> str:
    """What a reader must know if the spiking readout saturated, to end an introduction."""
    if "readout_scale" not in settings_of(results)["networks"][0]:
        return f" {UNSCALED}"
    if count := int((results.saturated.sel(statistic="estimate") > MOST_SATURATED).sum()):
        return (
            f" At {count} of the settings the spiking readout saturates in over {MOST_SATURATED:.0%} of steps, so "
            "only the voltage readout has values there."
        )
    return ""


def _volley_note(results: xr.Dataset) -> str:
    if "no_frequency" in results and (count := int((results.no_frequency != "").sum())):
        return (
            f" At {count} of the settings the volleys are not the cycles of a rhythm, so there is no frequency, "
            "participation or count of volleys. The tables of the rhythm say why."
        )
    return ""


def _reasons(curve: xr.Dataset) -> str:
    reasons = curve.no_frequency.to_series().items() if "no_frequency" in curve else ()
    return " ".join(f"At {decay:.3g} ms {reason}." for decay, reason in reasons if reason)


def _main(results: xr.Dataset) -> Table:
    ends = results.sel(condition="ping", decay=np.unique(results.decay.values[[0, -1]]))
    headings = {"peak": RHYTHM["peak"][0]}
    for prefix, accuracy in (("voltage_", "accuracy"), ("", "spiking_accuracy")):
        for name in (accuracy, f"{prefix}target_time", f"{prefix}target_spikes"):
            headings[name] = f"{COLUMNS[name][0]}, {READOUTS[prefix]}"
    rows = [
        [
            heading + f", {network}" * (ends.network.size > 1),
            *(cell(one, *COLUMNS[name][1:]) for one in ends[name].sel(network=network)),
        ]
        for name, heading in headings.items()
        if name in ends
        for network in ends.network.values
    ]
    note = f"The target is an accuracy of {100 * settings_of(results)['target']:g}%, with 95% intervals in brackets."
    return Table("What the inhibitory decay changes", note, ["", *(f"{x:.3g} ms" for x in ends.decay.values)], rows)


def _pictures(results: xr.Dataset) -> Iterator[Picture]:
    yield Picture(
        "figure-1-dynamics",
        "Figure 1. The peak of the E spectrum, the share of E cells that fire in an accepted cycle, and the E rate. "
        "A cross marks a peak above 1.5 times the volley frequency. No peak is given without volleys, or for "
        "volleys above 150 Hz.",
        figures.plot_dynamics(results),
    )
    for place, network in enumerate(results.network.values):
        suffix = f"-network-{place + 1}" if place else ""
        yield Picture(
            f"figure-2-score-by-time{suffix}",
            f"Figure 2, {network}. The softmax of the output spike counts, at the correct digit, averaged over the "
            "encodings. Each thin line is one decay; a thick line is the mean of a frequency group.",
            figures.plot_score_by_time(results, network),
        )
        if results.volley_score.sel(network=network, condition="ping").notnull().any():
            yield Picture(
                f"figure-3-score-by-volley{suffix}",
                f"Figure 3, {network}. The same score at the trough after each volley. A line ends where fewer than "
                "80% of the encodings complete that many volleys, and a group's mean where its first line does.",
                figures.plot_score_by_volley(results, network),
            )
        yield Picture(
            f"figure-4-decisions{suffix}",
            f"Figure 4, {network}. A decision lasts if the correct digit alone leads from then to the end of the "
            "trial. Grey is the number of PING trials, by the spiking readout; marks are medians. A shows the "
            "trials with accepted volleys, and B those that pass every rule in C. A decision before the first trough "
            "counts as one volley.",
            figures.plot_decisions(results, network),
        )
    yield Picture(
        "figure-5-cost",
        "Figure 5. The time at which each readout first reaches the target, to the millisecond, and the mean "
        "spikes fired by then. The lowest digit wins ties. A setting that never reaches the target is left out.",
        figures.plot_cost(results),
    )


def _comparison(results: xr.Dataset) -> Table:
    ping = results.sel(condition="ping")
    ping = ping.assign(spikes=(ping.e_spikes_so_far + ping.i_spikes_so_far).isel(time=-1))
    networks = [ping.sel(network=name) for name in ping.network.values]
    rows = []
    for quantity, name, decay, value, source in PUBLISHED:
        if decay in ping.decay and (settings_of(results)["target"] == 0.8 or not name.startswith("target")):
            ours = [cell(one[name].sel(decay=decay), *COLUMNS.get(name, ("", 0))[1:]) for one in networks]
            rows.append([f"{quantity} at {decay} ms", *ours, value, source])
            if f"voltage_{name}" in ping:
                ours = [cell(one[f"voltage_{name}"].sel(decay=decay), 0) for one in networks]
                rows.append(["the same by the voltage readout", *ours, "not given", source])
    shares = [one.e_participation.sel(statistic="estimate") for one in networks]
    ours = [f"{cell(share.min(), percent=True)} to {cell(share.max(), percent=True)}" for share in shares]
    rows.append(["E participation, over the decays", *ours, "20.9% to 24.5%", DECISION])
    for rule, value in PUBLISHED_TRIALS.items():
        rows.append(
            [f"Trials: {rule}", *(cell(one.trials.sel(rule=rule).sum(), 0) for one in networks), value, DECISION]
        )
    return Table(
        "Beside the published values",
        "The published values are from Eoin Murray's pinglab notebook, for MNIST at 25 Hz and 200 ms. Its decision "
        "network was used in 'Decision Time and Gamma Cycles', and its streaming network in 'Temporal and spatial "
        "evidence limits of trained PING'. Neither set of weights is public, so expect the same shapes, not the "
        "same digits.",
        ["", *ping.network.values, "Published", "Published network"],
        rows,
    )


def _tables(results: xr.Dataset) -> Iterator[Table]:
    settings = settings_of(results)
    scales = {network["name"]: network.get("readout_scale", 1) for network in settings["networks"]}
    for network in results.network.values:
        for condition in results.condition.values:
            curve = results.sel(network=network, condition=condition)
            scale = (settings.get("loop_off_scales", scales) if condition == "loop-off" else scales).get(network)
            scaled = f"Its scale is {scale:g}. " if scale else ""  # the settings do not know a renamed network
            parts = (
                ("voltage readout", VOLTAGE, ""),
                ("spiking readout", SPIKING, f"{scaled}A tie among k digits earns 1/k."),
                ("rhythm", RHYTHM, _reasons(curve)),
            )
            for part, wanted, note in parts:
                columns = {name: column for name, column in wanted.items() if name in curve}
                header = ["Decay (ms)", *(heading for heading, *_ in columns.values())]
                title = f"{network}, {figures.CONDITIONS[condition]}: {part}"
                yield Table(title, note, header, list(_rows(curve, columns)))


def _rows(curve: xr.Dataset, columns: dict[str, tuple[str, int, bool]]) -> Iterator[list[str]]:
    """A row for each decay, or one for all where there is no loop."""
    decays = ["any"] if curve.condition == "loop-off" else [f"{decay:.3g}" for decay in curve.decay.values]
    for k, decay in enumerate(decays):
        flags = {"peak": " harmonic" * bool(curve.harmonic.values[k])}
        yield [decay, *(cell(curve[name].values[k], *columns[name][1:]) + flags.get(name, "") for name in columns)]


def _summary(network: xr.Dataset) -> dict[str, dict[str, object]]:
    """For each condition, each statistic along the decays."""
    summary: dict[str, dict[str, object]] = {}
    for condition in network.condition.values:
        curve = network.sel(condition=condition)
        trials = dict(zip(curve.rule.values, np.sum(curve.trials.values, axis=0), strict=True))
        summary[condition] = {**statistics(curve.drop_dims("time")), "harmonic": curve.harmonic, "trials": trials}
        if "no_frequency" in curve:
            summary[condition]["no_frequency"] = curve.no_frequency
    return summary
