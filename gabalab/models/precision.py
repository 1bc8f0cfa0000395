"""Where the shipped models may run in float32, which is twice as fast. Everything else runs in float64.

A step changes a variable by about dt / tau of its size, and float32 rounds that size to one part in 10^7. So a slow
variable moves at the wrong speed, and a slower one not at all.
"""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
from brian2 import Quantity

from gabalab.models.ping import PING, Model
from gabalab.theory.shunting import ShuntingCell

__all__ = ["SLOWEST", "cell_agrees", "single_agrees"]

SLOWEST = 5000  # time constant, in steps; tests/models/test_precision.py shows the agreement up to there


class Network(Protocol):
    @property
    def model(self) -> Model: ...
    @property
    def parameters(self) -> Mapping[str, Quantity | float]: ...
    @property
    def dt(self) -> Quantity: ...


def single_agrees(networks: Iterable[Network], varied: Mapping[str, Quantity | float] | None = None) -> bool:
    """Whether all have PING's equations and none is slow, with these `varied` values of parameters or of "dt"."""
    return all(_agrees(network, varied or {}) for network in networks)


def cell_agrees(cell: ShuntingCell, dt: Quantity, *decays: Quantity) -> bool:
    """The same for the shunting circuits, whose equations are always ours."""
    return bool(max(cell.C / cell.g_L, cell.tau_gaba, *decays) <= SLOWEST * dt)


def _agrees(network: Network, varied: Mapping[str, Quantity | float]) -> bool:
    if network.model.equations_hash != PING.equations_hash or not PING.parameters.keys() <= network.parameters.keys():
        return False
    values = {name: np.asarray(value) for name, value in {**network.parameters, "dt": network.dt, **varied}.items()}
    slowest = [values[name].max() for name in ("tau_ampa", "tau_gaba", "tau_out")]
    slowest += [values[f"{group}.C"].max() / values[f"{group}.g_L"].min() for group in ("exc", "inh")]
    return bool(max(slowest) <= SLOWEST * values["dt"].min())
