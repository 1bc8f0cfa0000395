"""The report of the rhythm study, with the simulated period beside the predicted one."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from gabalab.protocols.formatting import cell, statistics
from gabalab.protocols.oscillation import figures
from gabalab.protocols.oscillation.experiment import VARIATIONS
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of

__all__ = ["report"]

MOST_ROWS = 200


def report(results: xr.Dataset) -> Report:
    settings, agreement, tables = settings_of(results), _agreement(results), list(_tables(results))
    introduction = (
        "{sizes[exc]:,} E and {sizes[inh]:,} I cells of the model {model} were driven with no digits. The summed "
        "weights were {ei} from E to I, {ie} from I to E, {ee} from E to E and {ii} from I to I, with a delay of "
        "{delay}. Each point has {repeats} trials, measured for {duration} after {settle}. The theory is for identical "
        "cells of the ping model that fire once a cycle under tonic drive, and has no fitted value."
    ).format_map(settings)
    if diverged := int(results["diverged"].sum() + results["varied_diverged"].sum()):
        introduction += f" {diverged:,} points diverged, and have no values."
    if without := list(_without_frequency(results)):
        introduction += f" {len(without):,} points have no frequency; the last table says why."
        note = f"The first {MOST_ROWS} of {len(without):,}." if len(without) > MOST_ROWS else ""
        tables.append(Table("Points with no frequency", note, ["Point", "Reason"], without[:MOST_ROWS]))
    names = ("waveform", "drive", "decay", "variation", "level", "diverged", "no_frequency", "varied_no_frequency")
    summary: dict[str, object] = {name: results[name] for name in names if name in results.variables}
    summary["predicted_period_ms"] = results["predicted_period"]
    summary |= {"varied_predicted_period_ms": results["varied_predicted_period"], "theory": agreement}
    return Report(
        "The PING rhythm",
        introduction,
        list(_pictures(results)),
        tables,
        summary | statistics(results),
        main=_main(results, agreement),
        intervals="Bars and brackets are 95% intervals, by bootstrap over trials.",
    )


def _agreement(results: xr.Dataset) -> dict[str, float]:
    """The simulated period's relative distance from the predicted one, over the tonic map."""
    tonic = results["period"].reindex(waveform=["tonic"]).sel(statistic="estimate")
    error = np.abs(tonic.values / results["predicted_period"].values - 1)
    error = error[np.isfinite(error)]
    median, worst = np.quantile(error, [0.5, 1]) if len(error) else (np.nan, np.nan)
    return {"points": len(error), "median_error": median, "largest_error": worst}


def _without_frequency(results: xr.Dataset) -> Iterator[list[str]]:
    """Each such point in words, and the reason."""
    if "no_frequency" not in results:
        return
    for (waveform, drive, decay), reason in results["no_frequency"].to_series().items():
        if reason:
            yield [f"{waveform} drive of {drive:.3g} μS, decay of {decay:.3g} ms", reason]
    for (name, step), reason in results["varied_no_frequency"].to_series().items():
        if reason:
            level = results["level"].sel(variation=name).values[step]
            yield [f"{VARIATIONS[name][0]}: {level:g}", reason]


def _middle(results: xr.Dataset) -> str:
    drive, decay = (results[name].values[results.sizes[name] // 2] for name in ("drive", "decay"))
    return f"a drive of {drive:.3g} μS and a decay of {decay:.3g} ms"


def _pictures(results: xr.Dataset) -> Iterator[Picture]:
    settings = settings_of(results)
    yield Picture(
        "figure-1-rasters", f"Figure 1. Some cells of one trial, at {_middle(results)}.", figures.plot_rasters(results)
    )
    yield Picture(
        "figure-2-maps",
        f"Figure 2. Pulses and the sine wave modulate {settings['depth']:.0%} of the drive at "
        f"{settings['drive_frequency']}. White contours are the theory's frequency under tonic drive. Locking is the "
        "vector strength of the E spikes at the drive's frequency; under tonic drive it is the control. Grey has no "
        "frequency, or no spikes.",
        figures.plot_maps(results),
    )
    yield Picture(
        "figure-3-period",
        f"Figure 3. The period under {results['waveform'].values[0]} drive, and the theory's.",
        figures.plot_period(results),
    )
    yield Picture(
        "figure-4-variations",
        f"Figure 4. One change at a time under tonic drive, at {_middle(results)}. The theory's line stops where "
        "identical cells would not fire once a cycle.",
        figures.plot_variations(results),
    )


def _main(results: xr.Dataset, agreement: dict[str, float]) -> Table:
    errors = [cell(np.array(agreement[name]), percent=True) for name in ("median_error", "largest_error")]
    return Table(
        "Simulation against theory",
        "The period under tonic drive, at the points of the map where both have a rhythm.",
        ["Points", "Median difference", "Largest difference"],
        [[f"{agreement['points']} of {results['predicted_period'].size}", *errors]],
    )


def _tables(results: xr.Dataset) -> Iterator[Table]:
    columns = {"period": 1, "predicted_period": 1, "synchrony": 2, "e_rate": 1, "i_rate": 1}
    header = ["Period (ms)", "Theory (ms)", "E synchrony", "E rate (Hz)", "I rate (Hz)"]
    for name in results["variation"].values:
        one = results.sel(variation=name)
        rows = [
            [
                f"{level:g}",
                *(cell(one[f"varied_{column}"].values[..., step], digits) for column, digits in columns.items()),
            ]
            for step, level in enumerate(one["level"].values)
        ]
        yield Table(VARIATIONS[name][0], f"At {_middle(results)}.", [VARIATIONS[name][0], *header], rows)
