"""What the peers take and return: the PING model's numbers, in ms, mV, nF and uS."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp
from typing import Any, NamedTuple

import numpy as np
from brian2 import Quantity, ms, mV, nF, uS
from numpy.typing import NDArray

from gabalab.errors import UnsupportedError
from gabalab.models.ping import PING, PingNetwork
from gabalab.spikes import Spikes


class Counts(NamedTuple):
    exc: NDArray  # spikes, shape (trials,)
    inh: NDArray  # spikes, shape (trials,)
    out: NDArray  # the spiking readout: spikes, shape (trials, classes)
    voltage: NDArray  # the voltage readout: the sum over steps times the readout scale, shape (trials, classes)


# The decay is one value, or one for each trial.
Run = Callable[[Spikes, Quantity], Counts]


@dataclass(frozen=True)
class Cell:
    g_L: float
    dt_over_C: float
    frozen_steps: int


@dataclass(frozen=True)
class Model:
    """Weights are float32, with their gains multiplied in. A decay is the factor of one step."""

    exc: Cell
    inh: Cell
    E_L: float
    E_e: float
    E_i: float
    V_th: float
    V_reset: float
    ampa_decay: float
    out_decay: float
    w_in: NDArray
    w_ei: NDArray
    w_ie: NDArray
    w_out: NDArray


def numbers_of(network: PingNetwork) -> Model:
    if network.model.equations_hash != PING.equations_hash:
        raise UnsupportedError(f"The peers know only the model 'ping', not {network.model.name!r}.")
    p, dt = network.parameters, network.dt
    exc, inh = [
        Cell(
            float(p[f"{name}.g_L"] / uS),
            float(dt / ms / (p[f"{name}.C"] / nF)),
            max(round(float(p[f"{name}.t_ref"] / dt)) - 1, 0),
        )
        for name in ("exc", "inh")
    ]
    out_decay = exp(-dt / p["tau_out"])
    out_gain = network.readout_scale * (1 - out_decay) / (dt / ms)
    gains = {"w_in": 1, "w_ei": p["gain_ei"], "w_ie": p["gain_ie"], "w_out": out_gain}
    numbers: dict[str, Any] = {name: float(p[name] / mV) for name in ("E_L", "E_e", "E_i", "V_th", "V_reset")}
    numbers |= {name: (network.weights[name] * float(g)).astype(np.float32) for name, g in gains.items()}
    return Model(exc, inh, ampa_decay=exp(-dt / p["tau_ampa"]), out_decay=out_decay, **numbers)


def gaba_decays(network: PingNetwork, tau_gaba: Quantity, trials: int) -> NDArray[np.float32]:
    return np.full(trials, np.exp(-np.asarray(network.dt / tau_gaba)), np.float32)


def input_slots(inputs: Spikes, slots: int) -> NDArray[np.int16]:
    """The channels that fire, shape (steps, trials, slots). An empty slot holds `inputs.size`."""
    counts = inputs.counts.ravel()
    place = np.arange(len(inputs.cells)) - np.repeat(np.cumsum(counts) - counts, counts)
    table = np.full((inputs.counts.shape[1], len(inputs), slots), inputs.size, np.int16)
    table[inputs.steps, inputs.trials, place] = inputs.cells
    return table


def joined(parts: list[Counts]) -> Counts:
    return Counts(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
