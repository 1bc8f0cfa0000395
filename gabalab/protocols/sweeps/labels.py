"""What a figure calls a sweep's parameters and measures."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from gabalab.analysis.plotting import literal
from gabalab.errors import InputError, unknown
from gabalab.protocols.results import settings_of

__all__ = ["axis_label", "drawn_label", "drawn_networks", "is_share", "labelled", "unit", "words"]

WORDS = {
    "C": "capacitance",
    "g_L": "leak conductance",
    "t_ref": "refractory period",
    "E_L": "resting potential",
    "V_reset": "reset potential",
    "V_th": "threshold",
    "E_e": "excitatory reversal",
    "E_i": "inhibitory reversal",
    "tau_ampa": "excitatory decay",
    "tau_gaba": "inhibitory decay",
    "tau_out": "readout decay",
    "gain_ei": "E-to-I gain",
    "gain_ie": "I-to-E gain",
    "gain_in": "input gain",
    "gain_out": "output gain",
    "rate": "input rate",
    "duration": "duration",
    "pixels_kept": "share of pixels kept",
    "window": "readout window",
    "dt": "time step",
    "n_exc": "E cells",
    "n_inh": "I cells",
    "drop_exc": "share of E spikes dropped",
    "drop_inh": "share of I spikes dropped",
    "add_exc": "added E spikes",
    "add_inh": "added I spikes",
    "jitter": "I spike jitter",
    "volley_jitter": "I volley jitter",
    "network": "network",
    "seed": "seed",
    "spiking_accuracy": "spiking accuracy",
    "voltage_decision_time": "decision time by voltage",
    "saturated": "saturated steps",
    "e_rate": "E firing rate",
    "i_rate": "I firing rate",
    "spikes": "spikes in a trial",
    "silent": "silent trials",
    "accepted": "rhythmic trials",
    "frequency": "frequency",
    "e_participation": "E participation",
    "i_participation": "I participation",
    "synchrony": "E synchrony",
}
POPULATIONS = {"": "", "exc": "E ", "inh": "I "}


def labelled(results: xr.Dataset, labels: Mapping[str, str]) -> xr.Dataset:
    """A copy with your own words for parameters, measures and networks. The first two go in xarray's `long_name`."""
    results, networks = results.copy(), results["network"].values.tolist()
    for name, given in labels.items():
        if name in results.variables:
            results[name].attrs["long_name"] = given
        elif name not in networks:
            raise unknown("parameter, measure or network", name, [*map(str, results.variables), *networks])
    renamed = [labels.get(name, name) for name in networks]
    if len(set(renamed)) < len(renamed):
        raise InputError(f"The networks need different labels, not {', '.join(renamed)}.")
    network = results["network"].copy(data=renamed)
    network.encoding["labels"] = [labels[name] for name in networks if name in labels]
    return results.assign_coords(network=network)


def drawn_networks(results: xr.Dataset) -> dict[str, str]:
    """Each network's name as Matplotlib needs it. Only a label that was given for it may hold mathematics."""
    labels = results["network"].encoding.get("labels", ())
    return {name: name if name in labels else literal(name) for name in np.atleast_1d(results["network"]).tolist()}


def drawn_label(results: xr.Dataset, name: str) -> str:
    """`axis_label` as Matplotlib needs it."""
    written = axis_label(results, name)
    return written if "long_name" in results[name].attrs else literal(written)


def words(results: xr.Dataset, name: str) -> str:
    """Your label, else ours. A parameter of your own model keeps its name."""
    population, _, bare = name.rpartition(".")
    if "long_name" in results[name].attrs:
        return results[name].long_name
    if bare in WORDS and population in POPULATIONS:
        usual = POPULATIONS[population] + WORDS[bare]
    elif name in settings_of(results)["measures"]:
        usual = name.replace("_", " ")
    else:
        return name
    return usual[0].upper() + usual[1:]


def is_share(results: xr.Dataset, name: str) -> bool:
    return settings_of(results)["measures"].get(name, {}).get("share", False)


def unit(results: xr.Dataset, name: str) -> str:
    """As it is typeset; empty for a plain number."""
    units = results[name].units
    if units == "1":
        return "%" * is_share(results, name)
    return units.replace("u", "\N{MICRO SIGN}").replace("cm2", "cm\N{SUPERSCRIPT TWO}")


def axis_label(results: xr.Dataset, name: str) -> str:
    return f"{words(results, name)} ({unit(results, name)})".removesuffix(" ()")
