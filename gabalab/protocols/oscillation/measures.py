"""Run the driven network at some points, and measure its rhythm."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from brian2 import Quantity, ms, mV
from numpy.typing import ArrayLike, NDArray

from gabalab.analysis import count_cycles
from gabalab.analysis.consensus import tally
from gabalab.analysis.synchrony import locking, synchrony
from gabalab.backends import Outcome, Recording, Trace, Trials
from gabalab.models.driven import DrivenNetwork
from gabalab.models.simulation import building, simulator_for, trial_values
from gabalab.models.stability import divergence, unstable_steps
from gabalab.protocols.runner import Measures
from gabalab.spikes import Spikes

__all__ = ["MEASURES", "Rig", "example_piece", "measure_piece"]

# name: (unit, description)
MEASURES = {
    "frequency": ("Hz", "cycles a second, in the trials that have a rhythm"),
    "period": ("ms", "mean length of a cycle, in those trials"),
    "accepted": ("", "share of trials that have a rhythm"),
    "synchrony": ("", "of the E cells, from 0 to 1"),
    "locking": ("", "vector strength of the E spikes at the drive's frequency"),
    "e_rate": ("Hz", "firing rate of an E cell"),
    "i_rate": ("Hz", "firing rate of an I cell"),
}
SCATTER = 15 * mV  # of the first voltages above rest, at most
EXAMPLE = 150 * ms
EXAMPLE_CELLS = 100

Points = Mapping[str, Quantity]  # for each name, a value at every point


@dataclass(frozen=True)
class Rig:
    """`spreads` has the coefficient of variation of each varied parameter but the drive, such as "exc.C"."""

    network: DrivenNetwork
    spreads: Mapping[str, float]
    skipped: int
    steps: int
    backend: str
    precision: str | None

    def run(self, points: Points, repeats: NDArray[np.int64], traces: Mapping[str, Trace] | None = None) -> Outcome:
        """A trial for each point and its repeat. A repeat has the same cells and first voltages at every point."""
        network, model = self.network, self.network.model
        with building(model):
            watched = unstable_steps({group: network.cell(group).equations for group in network.sizes}, model.method)
        recording = Recording(tuple(network.sizes), {**watched, **(traces or {})})
        simulator = simulator_for(network, recording, self.backend, self.precision)
        values = trial_values(model, simulator, points) | {"delay": points["delay"]}

        def drawn(name: str, draw: str) -> NDArray:
            size, stream = network.sizes[name.partition(".")[0]], list(name.encode())
            rows = {
                k: getattr(np.random.default_rng([network.seed, k, *stream]), draw)(size) for k in set(repeats.tolist())
            }
            return np.array([rows[k] for k in repeats.tolist()])

        spreads: dict[str, ArrayLike] = {"exc.drive": np.asarray(points["spread"])[:, None], **self.spreads}
        for name, spread in spreads.items():
            sigma = np.sqrt(np.log1p(np.square(spread)))  # log-normal with mean 1, so no sign changes
            values[f"{name}_share"] = np.exp(sigma * drawn(name, "standard_normal") - sigma**2 / 2)
        for group in network.sizes:  # scattered, so that any synchrony is the network's own
            rest = network.parameters[model.starts(group)["v"]]
            threshold = network.parameters.get(model.source(group, "V_th"), rest + SCATTER)
            values[f"{group}.v"] = rest + min(threshold - rest, SCATTER) * drawn(f"{group}.v", "random")
        trials = Trials(len(repeats), self.skipped + self.steps, values=values, seed=network.seed, index=repeats)
        return simulator.run(trials, jobs=1)

    def settled(self, spikes: Spikes) -> Spikes:
        return spikes.window(self.skipped, self.skipped + self.steps)


def measure_piece(rig: Rig, points: Points, repeats: NDArray[np.int64]) -> Measures:
    outcome, dt = rig.run(points, repeats), rig.network.dt
    exc, inh = (rig.settled(outcome.spikes[group]) for group in ("exc", "inh"))
    cycles, seconds = count_cycles(exc, dt, inh), float(rig.steps * dt)
    diverged = np.array(divergence(outcome, len(repeats))) != ""
    found = {
        "frequency": cycles.frequency,
        "period": 1000 / cycles.frequency,
        "accepted": cycles.accepted,
        "synchrony": synchrony(exc, dt),
        "locking": locking(exc, dt, points["beat"][0]),
        "e_rate": exc.totals / (exc.size * seconds),
        "i_rate": inh.totals / (inh.size * seconds),
    }
    return {"diverged": diverged, "tally": tally(cycles), **found}


def example_piece(rig: Rig, points: Points) -> Measures:
    """The spikes of the first cells at each point, just after the network has settled."""
    outcome, dt = rig.run(points, np.zeros(len(points["drive"]), np.int64)), rig.network.dt
    found: dict[str, NDArray] = {}
    for prefix, group in (("e", "exc"), ("i", "inh")):
        spikes = rig.settled(outcome.spikes[group])
        kept = (spikes.steps * dt < EXAMPLE) & (spikes.cells < EXAMPLE_CELLS // (1 if group == "exc" else 4))
        times = (rig.skipped + spikes.steps[kept]) * float(dt / ms)
        found |= {
            f"{prefix}_time": times,
            f"{prefix}_cell": spikes.cells[kept],
            f"{prefix}_waveform": spikes.trials[kept],
        }
    return found
