"""The compiled inner loops of training: the backward pass through the bins, and Adam."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gabalab.compiled import compiled

__all__ = ["adam", "backward"]

fastmath = partial(compiled, fastmath=True, error_model="numpy")
# Left as calls, these are optimised once in a run that compiles and twice in one that loads, and the last bits differ.
inlined = partial(fastmath, forceinline=True)


@fastmath
def backward(
    traces: tuple[NDArray, ...],
    cell: tuple[NDArray, NDArray, NDArray, NDArray, NDArray],
    bin_steps: int,
    fired: tuple[NDArray, NDArray],
    given: tuple[NDArray, NDArray],
    per_spike: NDArray,
    price: NDArray,
    cancelled: float,
    gradient: NDArray,
) -> None:
    """Add the gradient of the input weights to `gradient`, shape (channels, cells).

    Parameters
    ----------
    traces : each of shape (trials, bins, cells); the first is the surrogate, the rest are carry factors
    cell : a `Linearisation` as arrays. A link is (to, from, trace), with trace -1 for a constant factor.
    fired, given : the counts and cells of the E spikes and of the input spikes
    per_spike, price : the loss of one more spike, from the readout (trials, cells) and from pacing (trials,)
    cancelled : the share of the readout's common gradient that the loop cancels
    """
    links, constants, survives, per_weight, per_variable = cell
    trials, bins, cells = traces[0].shape
    last_fired, last_given = len(fired[1]), len(given[1])
    adjoint = np.empty((2, len(survives), cells), np.float32)
    source = np.empty(cells, np.float32)
    for trial in range(trials - 1, -1, -1):
        adjoint[:] = 0
        stop = given[0].shape[1]
        for edge in range(bins - 1, -1, -1):
            now, later = adjoint[edge % 2], adjoint[1 - edge % 2]
            first = last_fired - fired[0][trial, edge * bin_steps : (edge + 1) * bin_steps].sum()
            for x in range(len(survives)):
                for spike in range(first, last_fired):
                    later[x, fired[1][spike]] *= survives[x]
            last_fired = first

            _centre(source, traces[0][trial, edge], per_spike[trial], price[trial], np.float32(cancelled))
            now[:] = 0
            for x in range(len(survives)):
                _add_scaled(now[x], per_variable[x], source)
            for link in range(len(links)):
                y, x, trace = links[link, 0], links[link, 1], links[link, 2]
                if trace < 0:
                    _add_scaled(now[x], constants[link], later[y])
                else:
                    _add_product(now[x], traces[trace][trial, edge], later[y])

            start = max(edge * bin_steps - bin_steps // 2, 0)  # an input spike counts at the nearest edge
            first = last_given - given[0][trial, start:stop].sum()
            for spike in range(first, last_given):
                for x in range(len(survives)):
                    _add_scaled(gradient[given[1][spike]], per_weight[x], now[x])
            last_given, stop = first, start


@fastmath
def adam(
    weights: NDArray, parts: NDArray, moments: NDArray, rows: tuple[int, int], update: int, step: float, tiny: float
) -> None:
    """One step of Adam (Kingma and Ba 2015) on some rows. The gradient is the sum of `parts`, which are cleared."""
    fast, slow = np.float32(0.1), np.float32(0.001)
    scale = np.float32(step * np.sqrt(1 - (1 - slow) ** update) / (1 - (1 - fast) ** update))
    for row in range(rows[0], rows[1]):
        gradient, mean, square, weight = parts[0, row], moments[0, row], moments[1, row], weights[row]
        for part in range(1, len(parts)):
            _add_scaled(gradient, np.float32(1), parts[part, row])
        for k in range(len(weight)):
            mean[k] += fast * (gradient[k] - mean[k])
            mean[k] *= abs(mean[k]) > np.float32(1e-12 * tiny)  # or it decays into slow denormals
            square[k] += slow * (gradient[k] * gradient[k] - square[k])
            weight[k] -= scale * mean[k] / (np.sqrt(square[k]) + np.float32(tiny))
        parts[:, row] = 0


@inlined
def _centre(source: NDArray, near: NDArray, wanted: NDArray, price: np.float32, cancelled: np.float32) -> None:
    total, weighted = np.float32(1e-20), np.float32(0)
    for cell in range(len(near)):
        total += near[cell]
        weighted += near[cell] * wanted[cell]
    offset = price - cancelled * weighted / total
    for cell in range(len(near)):
        source[cell] = near[cell] * (wanted[cell] + offset)


@inlined
def _add_scaled(into: NDArray, factor: np.float32, values: NDArray) -> None:
    if factor != 0:
        for cell in range(len(into)):
            into[cell] += factor * values[cell]


@inlined
def _add_product(into: NDArray, factors: NDArray, values: NDArray) -> None:
    for cell in range(len(into)):
        into[cell] += factors[cell] * values[cell]
