"""The report on a recording."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gabalab.protocols.formatting import cell, key
from gabalab.protocols.recording.figures import pair_correlations, plot_activity, plot_cells, plot_rhythm
from gabalab.protocols.report import Picture, Report, Table
from gabalab.protocols.results import settings_of

__all__ = ["report"]

WHOLE = {
    "peak": "Rhythm (Hz)",
    "strength": "Strength",
    "p_value": "p",
    "lfp_peak": "LFP peak (Hz)",
    "e_to_i_lag": "E-to-I lag (ms)",
    "volley_interval": "Volley interval (ms)",
    "missed_volleys": "Missed volleys",
    "volley_smoothing": "Smoothing (ms)",
    "volley_separation": "Separation (ms)",
    "volley_prominence": "Prominence (spikes)",
}
# name in the summary: (heading, digits)
COLUMNS = {
    "cells": ("Cells", 0),
    "silent_cells": ("Silent", 0),
    "rate_hz": ("Rate (Hz)", 2),
    "cv": ("CV", 2),
    "cv2": ("CV2", 2),
    "lv": ("LV", 2),
    "fano": ("Fano", 2),
    "correlation": ("Correlation", 3),
    "participation": ("Participation", 2),
    "repeats": ("Repeats", 2),
    "ppc": ("PPC", 3),
    "phase_degrees": ("Phase (°)", 0),
    "coherence": ("Coherence", 2),
}


def report(results: xr.Dataset) -> Report:
    settings, peak = settings_of(results), float(results.peak)
    populations = {str(name): _population(results, name) for name in results.population.values}
    counted = "all the listed cells, silent or not" if settings["lists_silent"] else "only the cells that ever fire"
    duration = float((results.trial_stop - results.trial_start).sum())
    sizes = {f"{name}s": results.sizes[name] for name in ("cell", "trial", "volley")}
    summary: dict[str, object] = {key(results[name]): results[name] for name in (*WHOLE, "spikes")}
    summary |= {**sizes, "duration_s": duration, "populations": populations}
    summary |= {"rate_and_participation_of": counted, "notes": settings["notes"]}

    low, high = settings["band"]
    verdict = f"They share no rhythm from {low:g} to {high:g} Hz that beats the surrogates."
    if np.isfinite(peak):
        verdict = f"They have a rhythm at {peak:.1f} Hz (p = {float(results.p_value):.2g} against surrogates)."
    introduction = (
        f"{int(results.spikes):,} spikes of {sizes['cells']:,} cells, over {duration:,.6g} s in {sizes['trials']:,} "
        f"trial{'s' * (sizes['trials'] > 1)}. {verdict} {' '.join(settings['notes'])}"
    )
    pictures = [
        Picture(
            "figure-raster",
            "The start of one trial, with its volleys marked. The rates are smoothed by a Gaussian with a standard "
            f"deviation of {float(results.volley_smoothing):.2g} ms.",
            plot_activity(results),
        ),
        Picture(
            "figure-rhythm",
            f"Spectra are Welch's, from {int(results.segments):,} segments under a Hann window."
            + " The dotted line in A is the rhythm." * bool(np.isfinite(peak))
            + " The dotted line in D is about what chance exceeds at 5% of frequencies." * ("coherence" in results),
            plot_rhythm(results),
        ),
        Picture("figure-cells", "The spread over cells, and over pairs within a population.", plot_cells(results)),
    ]
    rhythm, main = [
        Table(
            "Rhythm and volleys",
            "Volleys are those of the I cells if any fire, and otherwise of all cells.",
            ("Measure", "Value", "Meaning"),
            [(words, cell(results[name], 2), results[name].description) for name, words in WHOLE.items()],
        ),
        Table(
            "Populations",
            f"Means over the cells that have a value. The rate and participation are of {counted}. Coherence is "
            "with the LFP, at the rhythm.",
            ("Population", *(heading for heading, _ in COLUMNS.values())),
            [(name, *(_entry(row, column) for column in COLUMNS)) for name, row in populations.items()],
        ),
    ]
    return Report(f"Spikes in {settings['source']}", introduction, pictures, [rhythm], summary, main=main)


def _entry(row: dict[str, float], column: str) -> str:
    unknown = column in ("silent_cells", "rate_hz") and np.isnan(row[column])
    return "unknown" if unknown else cell(xr.Variable((), row[column]), COLUMNS[column][1])


def _population(results: xr.Dataset, name: str) -> dict[str, float]:
    members, own = results.cell_population.values == name, results.sel(population=name)
    peak = float(results.peak.fillna(results.lfp_peak))
    vector = own.phase_histogram.values @ np.exp(1j * results.angle.values)
    coherent = "coherence" in own and np.isfinite(peak)
    rate = _mean(results.rate.values[members]) if settings_of(results).get("sized", True) else np.nan
    return {
        "cells": int(members.sum()),
        "silent_cells": int((results.rate.values[members] == 0).sum())
        if settings_of(results)["lists_silent"]
        else np.nan,
        "rate_hz": rate,
        **{key(results[n]): _mean(results[n].values[members]) for n in ("cv", "cv2", "lv", "fano", "ppc")},
        "correlation": _mean(pair_correlations(results, members)),
        "participation": float(own.participation),
        "repeats": float(own.repeats),
        "phase_degrees": float(np.angle(vector, deg=True)) if vector else np.nan,
        "coherence": float(own.coherence.sel(frequency=peak, method="nearest")) if coherent else np.nan,
    }


def _mean(values: NDArray) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean(dtype=float)) if len(finite) else np.nan
