"""What to train and how. Every setting here was chosen on training and validation images."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from brian2 import Hz, Quantity, ms

from gabalab.errors import unknown
from gabalab.models.ping import LOOP_OFF, PING, Model
from gabalab.models.slow_input import SLOW_INPUT
from gabalab.units import checked, single, whole

__all__ = ["RECIPES", "USUAL_PACE", "VARIABLE_RATES", "Recipe"]

USUAL_PACE = 70 * Hz
VARIABLE_RATES = [0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 25] * Hz


@dataclass(frozen=True)
class Recipe:
    """Change one with `dataclasses.replace`.

    Attributes
    ----------
    model, parameters, exc, inh : the network, any changes to its parameters, and its population sizes
    rates, duration : each presentation draws its input rate from `rates`
    drive : the first mean input to an E cell, as a multiple of that in `PingNetwork.random`
    patch : the radius in pixels of each E cell's first receptive field
    step_in, step_out : Adam's largest step for the input weights (uS) and the output weights
    shrink : the share that the input weights lose in an update at the largest step. Without it, Adam lets the
        weights of seldom-inked pixels wander upwards.
    surrogate_width : of the smoothed threshold, as a share of the way from rest to threshold
    bin : the time step of the backward pass
    paced, pace, pacing : the population whose firing rate is held, that rate at the highest input rate, and
        the loss that each E spike earns for each Hz above it. An I cell fires about once a cycle, so its rate
        holds the rhythm. With no `pace`, fresh weights are held at `USUAL_PACE`, and a network that is trained
        further keeps its own rate.
    shifted : the share of presentations whose image is moved by up to one pixel along each axis, round its edges
    refit : the ridge penalty of a last fit of the output weights alone; 0 for none
    """

    name: str
    model: Model = PING
    parameters: Mapping[str, Quantity | float] = field(default_factory=dict)
    exc: int = 1024
    inh: int = 256
    rates: Quantity = field(default_factory=lambda: [25] * Hz)
    duration: Quantity = field(default_factory=lambda: 200 * ms)
    epochs: int = 4
    batch: int = 32
    drive: float = 6.0
    patch: float = 2.0
    step_in: float = 2e-3
    step_out: float = 0.05
    shrink: float = 0.0
    surrogate_width: float = 0.15
    bin: Quantity = field(default_factory=lambda: 1 * ms)
    paced: str = "inh"
    pace: Quantity | None = None
    pacing: float = 6e-5
    shifted: float = 0.0
    refit: float = 0.0

    def __post_init__(self) -> None:
        for name in ("exc", "inh", "epochs", "batch"):
            whole(name, getattr(self, name), 1, 100_000)
        for name in ("drive", "patch", "step_in", "step_out", "surrogate_width"):
            checked(name, getattr(self, name), 1.0, "positive")
        for name in ("shrink", "pacing", "shifted", "refit"):
            checked(name, getattr(self, name), 1.0, "non-negative")
        checked("bin", self.bin, ms, "positive")
        if self.pace is not None:
            single("pace", self.pace, Hz, "positive")
        object.__setattr__(self, "rates", checked("rates", self.rates, Hz, "positive").reshape(-1))
        if self.paced not in ("exc", "inh"):
            raise unknown("paced population", self.paced, ("exc", "inh"))


RECIPES = {
    recipe.name: recipe
    for recipe in [
        Recipe("fixed-rate"),
        # The high rates are drawn more often: their errors are rarer, so they weigh less in the gradient.
        Recipe("variable-rate", rates=np.repeat(VARIABLE_RATES, [1] * 8 + [2, 2, 4]), drive=8, step_in=3e-3),
        Recipe("loop-off", parameters=LOOP_OFF, drive=3, paced="exc", pace=20 * Hz),
        Recipe(
            "best",
            SLOW_INPUT,
            {"tau_slow": 100 * ms, "exc.t_ref": 4 * ms, "tau_out": 8 * ms},
            inh=64,
            epochs=10,
            batch=64,
            drive=8,
            step_in=3e-3,
            step_out=0.03,
            shrink=2e-3,
            bin=2 * ms,
            pacing=1e-5,
            shifted=0.6,
            refit=1000,
        ),
    ]
}
