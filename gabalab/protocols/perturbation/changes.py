"""The perturbations. Each turns a level into the settings of a sweep, in their usual units."""

from collections.abc import Callable
from typing import NamedTuple

from gabalab.models import PingNetwork
from gabalab.protocols.sweeps.settings import default

__all__ = ["EXPERIMENTS", "Experiment"]

Change = Callable[[PingNetwork, float], dict[str, float]]

SHARES = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
RATES = (0, 1, 2, 5, 10, 20, 50)
SHIFTS = (0, 0.5, 1, 2, 5, 10, 20)
FACTORS = (0.25, 0.5, 0.7, 1, 1.4, 2, 4)
POOLS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)


class Experiment(NamedTuple):
    title: str
    level: str  # what a level is, with its unit
    levels: tuple[float, ...]
    change: Change  # empty if the model lacks the parameter


def _own(network: PingNetwork, bare: str) -> dict[str, float]:
    """The parameter's value in each population that has one."""
    names = [name for name in network.parameters if name.rpartition(".")[2] == bare]
    return {name: default(name, network) for name in names if name in network.model.used}


def _set(*names: str) -> Change:
    return lambda network, level: dict.fromkeys(names, level)


def _scale(bare: str) -> Change:
    return lambda network, factor: {name: value * factor for name, value in _own(network, bare).items()}


def _threshold(network: PingNetwork, shift: float) -> dict[str, float]:
    return {name: value + shift for name, value in _own(network, "V_th").items()}


def _pool(network: PingNetwork, factor: float) -> dict[str, float]:
    return {"n_inh": max(1, round(factor * network.sizes["inh"]))}


def _unscaled_pool(network: PingNetwork, factor: float) -> dict[str, float]:
    pool = _pool(network, factor)
    return pool | {"gain_ie": default("gain_ie", network) * pool["n_inh"] / network.sizes["inh"]}


def _time_step(network: PingNetwork, dt: float) -> dict[str, float]:
    return {"dt": dt} | {name: round(period / dt) * dt for name, period in _own(network, "t_ref").items()}


EXPERIMENTS = {
    "drop-e": Experiment("Drop E spikes", "Share dropped", SHARES, _set("drop_exc")),
    "drop-i": Experiment("Drop I spikes", "Share dropped", SHARES, _set("drop_inh")),
    "add-e": Experiment("Add E spikes", "Added to each cell (Hz)", RATES, _set("add_exc")),
    "add-i": Experiment("Add I spikes", "Added to each cell (Hz)", RATES, _set("add_inh")),
    "loop": Experiment(
        "Loop off or on", "Gain of both loop weights", (0, 0.05, 0.1, 0.2, 0.5, 1, 2), _set("gain_ei", "gain_ie")
    ),
    "pool": Experiment("I pool, same summed weight", "I cells (times the control's)", POOLS, _pool),
    "pool-unscaled": Experiment("I pool, same synapses", "I cells (times the control's)", POOLS, _unscaled_pool),
    "jitter": Experiment("Replay I, jitter each spike", "Standard deviation (ms)", SHIFTS, _set("jitter")),
    "volley-jitter": Experiment(
        "Replay I, jitter each volley", "Standard deviation (ms)", SHIFTS, _set("volley_jitter")
    ),
    "leak": Experiment("Leak", "g_L (times the control's)", FACTORS, _scale("g_L")),
    "capacitance": Experiment("Capacitance", "C (times the control's)", FACTORS, _scale("C")),
    "threshold": Experiment("Threshold", "Shift of V_th (mV)", (-10, -5, -2, 0, 2, 5, 10), _threshold),
    "ampa-decay": Experiment("Excitatory decay", "tau_ampa (times the control's)", FACTORS, _scale("tau_ampa")),
    "gaba-decay": Experiment("Inhibitory decay", "tau_gaba (times the control's)", FACTORS, _scale("tau_gaba")),
    "dt": Experiment("Time step", "dt (ms)", (0.025, 0.05, 0.1, 0.2, 0.25, 0.5, 1), _time_step),
}
