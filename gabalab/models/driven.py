"""A model's E and I cells with no digits: a smooth drive, all four connections, delays, and cells that differ."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from brian2 import Clock, Hz, Network, Quantity, Synapses, ms, uS

from gabalab.models.ping import WEIGHT, Cell, Model, namespace_of, weighted
from gabalab.storage import digest

__all__ = ["CONSTANTS", "DrivenNetwork"]

# The drive enters as the input spikes of the digit network do, in a small dose each step. The dose holds a
# conductance that decays with tau_ampa at the drive. The sine wave and the pulses leave its mean as it is.
WAVE = "1 + swing * sin(2 * pi * beat * t) + pulse * (int((beat * t + 1e-6) % 1 < duty) / duty - 1)"
DRIVE = {"exc": f"drive * drive_share * ({WAVE})", "inh": "i_drive"}
DOSE = "dose = {} * (1 - exp(-dt / tau_ampa))"

# name of the summed weight: (source, target, the model's synapse that it copies)
CONNECTIONS = {
    "ei": ("exc", "inh", "w_ei"),
    "ie": ("inh", "exc", "w_ie"),
    "ee": ("exc", "exc", "w_ei"),
    "ii": ("inh", "inh", "w_ie"),
}
CONSTANTS = {"swing": 0.0, "pulse": 0.0, "beat": 40 * Hz, "duty": 0.5} | dict.fromkeys(
    ["drive", "i_drive", *CONNECTIONS], 0 * uS
)


@dataclass(frozen=True, eq=False)
class DrivenNetwork:
    """A trial sets the `CONSTANTS` and the "delay". A cell multiplies each `varied` parameter x by its own x_share.

    `varied` lists bare names under "exc" and "inh". Each pair of cells is joined with probability `connectivity`.
    """

    model: Model
    parameters: Mapping[str, Quantity]
    sizes: Mapping[str, int]
    varied: Mapping[str, tuple[str, ...]]
    connectivity: float
    seed: int
    dt: Quantity

    @cached_property
    def fingerprint(self) -> str:
        model = self.model.equations_hash
        return digest("driven", model, self.parameters, self.sizes, self.varied, self.connectivity, self.seed, self.dt)

    def cell(self, group: str) -> Cell:
        """The model's, with each cell's share of the varied parameters."""
        cell, varied = getattr(self.model, group), self.varied[group]
        texts = {part: _shared_out(text, varied) for part, text in vars(cell).items() if isinstance(text, str)}
        texts["equations"] += "".join(f"\n{bare}_share : 1 (constant)" for bare in varied)
        return replace(cell, **texts)

    def to_brian2(self) -> Network:
        """With the groups "exc" and "inh"."""
        clock, groups, parameters = Clock(self.dt), {}, {**self.parameters, **CONSTANTS}
        for name, size in self.sizes.items():
            namespace = namespace_of(parameters, "w_in") | namespace_of(parameters, name)
            group = groups[name] = self.cell(name).group(name, size, self.model.method, namespace, clock)
            for variable, parameter in self.model.starts(name).items():
                setattr(group, variable, self.parameters[parameter])
            # The I cells have no input synapse, so their drive comes as the E cells' spikes do.
            synapse = "w_in" if name == "exc" else "w_ei"
            group.namespace.update(namespace_of(parameters, synapse) | group.namespace)
            on_dose = weighted(self.model.on_spike[synapse], "dose").replace("_post", "")
            statements = _shared_out(f"{DOSE.format(DRIVE[name])}\n{on_dose}", self.varied[name])
            group.run_regularly(statements, when="before_groups", name=f"{name}_drive")

        network, rng = Network(groups.values()), np.random.default_rng(self.seed)
        for name, (source, target, copied) in CONNECTIONS.items():
            on_spike = weighted(self.model.on_spike[copied], f"({name} * {WEIGHT})")
            shared = {"namespace": namespace_of(parameters, copied), "clock": clock, "delay": 0 * ms}
            synapses = Synapses(
                groups[source], groups[target], f"{WEIGHT} : 1 (constant)", on_spike, name=f"w_{name}", **shared
            )
            pre, post = np.nonzero(rng.random((self.sizes[source], self.sizes[target]), np.float32) < self.connectivity)
            synapses.connect(i=pre, j=post)
            shares = rng.normal(1, 0.1, len(pre)).clip(0) / (self.connectivity * self.sizes[source])
            setattr(synapses, WEIGHT, shares)
            network.add(synapses)
        return network


def _shared_out(text: str, varied: tuple[str, ...]) -> str:
    return re.sub(
        r"\b\w+\b", lambda m: f"({m[0]} * {m[0]}_share)" if m[0] in varied and m[0] != "drive" else m[0], text
    )
