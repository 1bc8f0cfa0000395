"""Rules that decide online: each looks only at the output units and the I spikes so far."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from gabalab.analysis.volleys import LEAST_PARTICIPATION
from gabalab.compiled import compiled
from gabalab.errors import unknown

__all__ = ["RULES", "VOLTAGE_RULES", "Evidence", "first_reaching", "fit_temperature", "lead", "volley_ends"]

VOLTAGE_RULES = ("voltage", "voltage-deadline")  # these name the leader of the voltage readout
RULES = ("score", "margin", "volley", "deadline", *VOLTAGE_RULES)


@dataclass(frozen=True)
class Evidence:
    """What is known at each check of each trial. The first check is at the start, and the last is final.

    Attributes
    ----------
    counts : shape (trials, checks, classes)
        Output spikes so far.
    volley_ended : shape (trials, checks)
        Whether a volley was seen to end at this check; see `volley_ends`.
    times : shape (checks,)
    voltage_lead : shape (trials, checks)
        The `lead` in the output voltage, integrated so far.
    """

    counts: NDArray[np.integer]
    volley_ended: NDArray[np.bool_]
    times: NDArray
    voltage_lead: NDArray

    def statistic(self, rule: str, temperature: float = 1.0) -> NDArray:
        """What a rule holds against its threshold, shape (trials, checks).

        "score" is the leader's share of softmax(counts / temperature), as log odds. "margin" is its lead in
        spikes. "volley" is that lead at the end of a volley, and -inf in between. "voltage" is the lead in
        the integrated voltage. Either deadline is the time.
        """
        if rule not in RULES:
            raise unknown("stopping rule", rule, RULES)
        if rule == "voltage":
            return self.voltage_lead
        if rule.endswith("deadline"):
            return np.broadcast_to(self.times, self.volley_ended.shape)
        if rule == "score":
            return _log_odds(self.counts, temperature)
        return np.where(self.volley_ended | (rule == "margin"), lead(self.counts), -np.inf)


def volley_ends(inhibitory: NDArray, cells: int) -> NDArray[np.bool_]:
    """The checks at which a volley is seen to have ended, from the I spikes so far, shape (trials, checks).

    That is the first check with no new I spike, once there have been half as many as there are `cells`
    since the last end. The trough that `find_volleys` uses is known only when the next volley has come.
    """
    ended, counted = np.zeros(inhibitory.shape, bool), inhibitory[:, 0]
    for check in range(1, inhibitory.shape[1]):
        now = inhibitory[:, check]
        ended[:, check] = (now == inhibitory[:, check - 1]) & (now - counted >= LEAST_PARTICIPATION * cells)
        counted = np.where(ended[:, check], now, counted)
    return ended


def first_reaching(statistic: NDArray, thresholds: ArrayLike) -> NDArray[np.intp]:
    """The first check at which each trial reaches each threshold, else the last; shape (trials, thresholds)."""
    highest = np.maximum.accumulate(statistic[:, :-1], axis=1)
    return np.array([row.searchsorted(thresholds) for row in highest])


def fit_temperature(counts: NDArray, labels: NDArray[np.integer]) -> float:
    """The spikes for each unit of log odds under which the labels are likeliest, over all the given checks."""
    values = counts.astype(np.float32)

    def loss(log_temperature: float) -> float:
        scores = log_softmax(values * np.float32(np.exp(-log_temperature)), axis=2)
        return -scores[np.arange(len(labels)), :, labels].mean(dtype=float)

    return float(np.exp(minimize_scalar(loss, bounds=np.log([0.1, 1e4]), options={"xatol": 0.01}).x))


@compiled
def lead(evidence: NDArray) -> NDArray:
    """How far the leading class is ahead of the next. `evidence` has shape (trials, checks, classes)."""
    ahead = np.empty(evidence.shape[:2], np.float32)
    for index in np.ndindex(ahead.shape):
        first, second = -np.inf, -np.inf
        for amount in evidence[index]:
            first, second = max(first, amount), max(second, min(first, amount))
        ahead[index] = first - second if evidence.shape[2] > 1 else first
    return ahead


@compiled
def _log_odds(counts: NDArray, temperature: float) -> NDArray:
    odds = np.empty(counts.shape[:2], np.float32)
    falloff = np.exp(-np.arange(counts.max() + 1) / temperature)
    for index in np.ndindex(odds.shape):
        row, rest = counts[index], 0.0
        leader = row.argmax()
        for unit in range(len(row)):
            rest += falloff[row[leader] - row[unit]] * (unit != leader)
        odds[index] = -np.log(rest)
    return odds
