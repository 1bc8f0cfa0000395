"""An approximate gradient of the cross-entropy of the voltage readout, from exact spiking trials.

The forward pass records each E cell's linearised dynamics once a bin. The backward pass runs through those
bins, with a smooth surrogate in place of the threshold. It does not go round the E-I loop. The loop fixes how
many cells fire in a cycle, so it is taken to cancel the part of each bin's gradient that all cells share.
"""

from collections.abc import Mapping

import numpy as np
from brian2 import Quantity, siemens
from numpy.typing import NDArray
from scipy.special import log_softmax

from gabalab.backends import Outcome, Recording, Trace, Trials
from gabalab.models.ping import WEIGHT, PingNetwork
from gabalab.models.precision import single_agrees
from gabalab.models.readout import credit, voltage_trace
from gabalab.models.simulation import simulator_for
from gabalab.models.training.backward import backward
from gabalab.models.training.linearisation import linearise
from gabalab.models.training.recipes import USUAL_PACE, Recipe
from gabalab.spikes import Spikes
from gabalab.units import steps_in

__all__ = ["Gradient"]

Weights = Mapping[str, NDArray[np.float32]]  # "w_in" in siemens, and "w_out"


class Gradient:
    def __init__(self, network: PingNetwork, recipe: Recipe, backend: str, seed: int = 0) -> None:
        self.network, self.recipe, self.backend, self.seed = network, recipe, backend, seed
        self.pace = float(USUAL_PACE if recipe.pace is None else recipe.pace)  # Hz
        self.steps = steps_in("duration", recipe.duration, network.dt)
        self.bin_steps = max(1, round(float(recipe.bin / network.dt)))
        cell = linearise(network, self.bin_steps)
        surrogate = f"exp(-abs({cell.margin}) / {recipe.surrogate_width})"
        texts = [surrogate, *dict.fromkeys(factor for factor in cell.carry.values() if isinstance(factor, str))]
        self.traces = {f"factor{k}": Trace("exc", text, self.bin_steps) for k, text in enumerate(texts)}
        self.cell = (
            np.array([(*pair, texts.index(f) if isinstance(f, str) else -1) for pair, f in cell.carry.items()]),
            np.array([0 if isinstance(factor, str) else factor for factor in cell.carry.values()], np.float32),
            np.array(cell.survives, np.float32),
            np.array(cell.per_weight, np.float32),
            np.array(cell.per_variable, np.float32) / np.float32(recipe.surrogate_width),
        )
        self.has_loop = all(network.parameters.get(gain, 1) > 0 for gain in ("gain_ei", "gain_ie"))
        voltage = {"voltage": voltage_trace(self.steps)}
        precision = "float32" if single_agrees([network]) else "float64"
        self.plain = simulator_for(network, Recording((), voltage, state=False), backend, precision)
        recording = Recording(("exc", "inh"), voltage | self.traces, state=False)
        self.traced = simulator_for(network, recording, backend, precision)

    def correct(self, weights: Weights, inputs: Spikes, labels: NDArray, index: NDArray | None = None) -> float:
        """How many of these trials the voltage readout gets right. `index` is from `noise_index`."""
        return float(credit(self._logits(self.plain.run(self._trials(weights, inputs, index), jobs=1)), labels).sum())

    def paced_rate(self, weights: Weights, inputs: Spikes, index: NDArray | None = None) -> float:
        """The mean firing rate of the paced population in these trials, in Hz."""
        return float(self._paced_rates(self.traced.run(self._trials(weights, inputs, index), jobs=1)).mean())

    def counts(self, weights: Weights, inputs: Spikes, index: NDArray | None = None) -> NDArray[np.float32]:
        """Each E cell's spikes in each of these trials."""
        outcome = self.traced.run(self._trials(weights, inputs, index), jobs=1)
        return outcome.spikes["exc"].per_cell().astype(np.float32)

    def add(
        self,
        weights: Weights,
        inputs: Spikes,
        labels: NDArray,
        rates: Quantity,
        into: Weights,
        index: NDArray | None = None,
    ) -> NDArray:
        """Add the gradient of these trials to `into`. Returns their summed loss and number correct."""
        outcome = self.traced.run(self._trials(weights, inputs, index), jobs=1)
        exc, logits = outcome.spikes["exc"], self._logits(outcome)
        counts = exc.per_cell().astype(np.float32)
        log_scores = log_softmax(logits, axis=1)
        error = np.exp(log_scores) - np.eye(logits.shape[1], dtype=np.float32)[labels]
        # The readout is all but linear in the spike counts, and its gain is read off these trials.
        error *= logits.sum() / max((counts @ weights["w_out"]).sum(), 1e-30)
        into["w_out"][...] += counts.T @ error
        backward(
            tuple(np.ascontiguousarray(outcome.traces[name], np.float32) for name in self.traces),
            self.cell,
            self.bin_steps,
            (exc.counts, exc.cells),
            (inputs.counts, inputs.cells),
            error @ weights["w_out"].T,
            self._price(outcome, rates),
            float(self.has_loop),
            into["w_in"],
        )
        return np.array([-log_scores[np.arange(len(labels)), labels].sum(), credit(logits, labels).sum()])

    def _price(self, outcome: Outcome, rates: Quantity) -> NDArray[np.float32]:
        """Pull each trial towards the pace. One with weaker input than the strongest may stay below it."""
        excess = self._paced_rates(outcome) - self.pace
        excess = np.where(rates < self.recipe.rates.max(), excess.clip(0), excess)
        return (self.recipe.pacing * excess).astype(np.float32)

    def _paced_rates(self, outcome: Outcome) -> NDArray:
        paced = outcome.spikes[self.recipe.paced]
        return paced.totals / (paced.size * float(self.recipe.duration))

    def _trials(self, weights: Weights, inputs: Spikes, index: NDArray | None) -> Trials:
        values = {
            f"w_in.{WEIGHT}": Quantity(weights["w_in"].ravel(), dim=siemens.dim),
            f"w_out.{WEIGHT}": weights["w_out"].ravel(),
        }
        return Trials(len(inputs), self.steps, values=values, inputs={"input": inputs}, seed=self.seed, index=index)

    def _logits(self, outcome: Outcome) -> NDArray[np.float32]:
        return np.asarray(outcome.traces["voltage"][:, 0] / self.steps, np.float32)
