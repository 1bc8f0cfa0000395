"""Whether a signal has a rhythm, and its fundamental frequency.

A rhythm is a peak that stands above the spectrum on both of its sides, so slow changes of rate and volleys at random
times are none. It also stands above the cells' own spectra, so cells that are regular but independent are none. Its
score must beat those of surrogates, whose bins are shuffled within short windows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np
from brian2 import second
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.stats import variation

from gabalab.analysis.activity import BIN, Activity
from gabalab.analysis.spectrum import BAND, power_spectrum
from gabalab.spikes import Spikes

__all__ = ["Rhythm", "Segments", "find_rhythm", "independent_power", "volley_rhythm"]

LONGEST = 1000  # bins in a segment
SHUFFLED = 200  # bins in a window of a surrogate, which keeps slower changes of rate
AT_ONCE = 256  # segments, which bounds the memory
WIDTHS = (0.0, 0.04, 0.08, 0.16)  # half-widths of the peaks that are sought, as shares of their frequency
SIDES = (0.25, 0.6)  # where the background lies, in the same terms
HARMONICS = 3
LEAST_CELLS, DRAWS = 10, 16  # for the spectrum of independent cells; fewer cells are taken as one signal
LASTING = 6  # standard deviations that are allowed for cells that stay in step by chance
SYNCHRONOUS = 4  # times the power of Poisson firing, which cells that are regular but independent do not reach
LEAST_CYCLES = 3  # in a segment
# A peak is a harmonic if the lower ones of its series have this score together, and this share of its power.
SERIES_SCORE, SERIES_SHARE = 2.3, 0.3
LEAST_INTERVALS, MOST_CV = 3, 0.25  # of volleys that are a rhythm in themselves


@dataclass(frozen=True)
class Segments:
    """Stretches of equal length that overlap by half, and each lie within a trial."""

    starts: NDArray[np.int64]
    length: int

    @classmethod
    def within(cls, edges: NDArray[np.int64], usual_length: int) -> "Segments":
        length = min(LONGEST, usual_length)
        hop = length - length // 2
        return cls(np.concatenate([np.arange(a, b - length + 1, hop) for a, b in pairwise(edges)]), length)

    def cut(self, signal: NDArray, chosen: slice = slice(None)) -> NDArray:
        return sliding_window_view(signal, self.length)[self.starts[chosen]]

    def power(self, signal: NDArray) -> NDArray[np.float64]:
        """Welch's spectrum, up to the Nyquist frequency."""
        parts = (self.cut(signal, slice(k, k + AT_ONCE)) for k in range(0, len(self.starts), AT_ONCE))
        total = sum(power_spectrum(Spikes(part, part[0, :0], 1), BIN * second)[1].sum(axis=0) for part in parts)
        return np.asarray(total) / len(self.starts)


@dataclass(frozen=True)
class Rhythm:
    """`frequency` is in Hz, and `strength` is the peak's power over its background. Both are NaN with no rhythm.

    `p_value` is the share of the surrogates, and the signal itself, that score as high as the signal.
    """

    frequency: float
    strength: float
    p_value: float


def find_rhythm(
    signals: Sequence[NDArray],
    segments: Segments,
    band: tuple[float, float] = BAND,
    surrogates: int = 99,
    alpha: float = 0.01,
    seed: int = 0,
    independent: Sequence[NDArray | None] = (),
) -> Rhythm:
    """The clearest rhythm in any of `signals`, if its p-value is at most `alpha`.

    They are in bins of 1 ms: spike counts as integers, or a field potential as floats. `independent` holds the
    `independent_power` of each.
    """
    resolution = 1 / (segments.length * BIN)
    candidates = np.arange(max(band[0] / resolution, LEAST_CYCLES), band[1] / resolution + 1e-9, 0.5)
    varying = [(signal, power) for signal, power in zip_longest(signals, independent) if np.ptp(signal)]
    if not varying or not len(candidates):
        return Rhythm(np.nan, np.nan, np.nan)
    rng = np.random.default_rng(seed)
    spectra = [_Spectrum(signal, segments, power) for signal, power in varying]
    scores = np.array([spectrum.scores(candidates) for spectrum in spectra])
    chance = [
        max(_Spectrum(_shuffled(signal, rng), segments).scores(candidates).max() for signal, _ in varying)
        for _ in range(surrogates)
    ]
    p_value = _p_value(scores.max(), np.array(chance))
    if p_value > alpha:
        return Rhythm(np.nan, np.nan, p_value)
    which, _, place = np.unravel_index(scores.argmax(), scores.shape)
    spectrum = spectra[which]
    peak = spectrum.centre(spectrum.fundamental(spectrum.centre(candidates[place])))
    if peak < band[0] / resolution - 0.5:  # only the harmonics of a slower rhythm are in the band
        return Rhythm(np.nan, np.nan, p_value)
    top, background, _ = spectrum.contrast(np.array(peak), np.array(peak), 0.0)
    return Rhythm(float(peak * resolution), float(top / background), p_value)


def independent_power(activity: Activity, members: NDArray[np.bool_], segments: Segments, seed: int) -> NDArray | None:
    """The spectrum that these cells' count could have if they were independent.

    On average it is the sum of their own spectra: the mean spectrum when each cell's spikes count with a random sign.
    Very regular cells that are in step by chance stay so, which more segments do not average away. That shows as extra
    variance over the signs, and is allowed for; less so among few cells, whose full synchrony it would hide.
    """
    own = members[activity.cells]
    bins, cells = activity.bins[own], activity.cells[own]
    if (firing := np.count_nonzero(np.bincount(cells))) < LEAST_CELLS:
        return None
    signs = np.random.default_rng(seed).choice((-1.0, 1.0), (DRAWS, len(members)))
    powers = np.array([segments.power(np.bincount(bins, each[cells], activity.edges[-1])) for each in signs])
    mean = powers.mean(axis=0)
    lasting = np.sqrt((powers.var(axis=0) - mean**2 / len(segments.starts)).clip(0))
    return mean + LASTING * (1 - LEAST_CELLS / firing) * lasting


def volley_rhythm(
    intervals: NDArray, separation: float, band: tuple[float, float], surrogates: int, alpha: float, seed: int
) -> Rhythm | None:
    """The rhythm of clear volleys that are too few for a spectrum, if they are more regular than random ones.

    `intervals` are in seconds. The surrogates are as many volleys at random times, which keep the same `separation`.
    """
    if len(intervals) < LEAST_INTERVALS:
        return None
    period, cv = intervals.mean(), variation(intervals)
    if cv > MOST_CV or not band[0] <= 1 / period <= band[1]:
        return None
    rng, least = np.random.default_rng(seed), min(separation, period / 2)
    chance = [variation(least + rng.exponential(period - least, len(intervals))) for _ in range(surrogates)]
    p_value = _p_value(-cv, -np.array(chance))
    return Rhythm(1 / period, np.nan, p_value) if p_value <= alpha else None


def _p_value(score: float, chance: NDArray) -> float:
    return (1 + np.count_nonzero(chance >= score)) / (1 + len(chance))


def _shuffled(signal: NDArray, rng: np.random.Generator) -> NDArray:
    whole = len(signal) - len(signal) % SHUFFLED
    return np.append(rng.permuted(signal[:whole].reshape(-1, SHUFFLED), axis=1), rng.permutation(signal[whole:]))


def _z_score(first: NDArray, a: NDArray, other: NDArray, b: NDArray) -> NDArray:
    """The signed root of the likelihood ratio for two gamma variables, which are means of `a` and `b` values."""
    deviance = 2 * ((a + b) * np.log((a * first + b * other) / (a + b)) - a * np.log(first) - b * np.log(other))
    return np.sign(first - other) * np.sqrt(deviance.clip(0))


class _Spectrum:
    """Frequencies are in units of the spectrum's resolution."""

    def __init__(self, signal: NDArray, segments: Segments, independent: NDArray | None = None) -> None:
        power, self._independent = segments.power(signal), independent
        self.power, self.count = power + 1e-9 * power.mean() + 1e-100, len(segments.starts)
        self._synchronous = SYNCHRONOUS * 2 * BIN * signal.mean() if signal.dtype.kind == "i" else np.inf
        self._bounds, self._area = np.arange(len(power) + 1) - 0.5, np.append(0, self.power.cumsum())

    def contrast(self, at: NDArray, spacing: NDArray, width: float | NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The power `at` a peak of a series with this `spacing`, that of its background, and their z-score."""
        half, near = np.maximum(width * spacing, 0.5), np.maximum(SIDES[0] * spacing, 1.25)
        far = np.maximum(SIDES[1] * spacing, near + 0.5)
        top = self._mean(at - half, at + half)
        below, above = self._mean(at - far, at - near), self._mean(at + near, at + far)
        # Sharp volleys whose period wanders have harmonics that merge into a plateau, so the dip below them counts.
        plateau = (top > self._synchronous) & (top > above) & (above > below)
        side = np.where(plateau, np.sqrt(below * above), np.maximum(below, above))
        measurable = at + far <= self._bounds[-1]
        return top, side, measurable * _z_score(top, self._values(2 * half), side, self._values(far - near))

    def scores(self, candidates: NDArray) -> NDArray:
        """For each width, of a peak alone or with its harmonics; shape (widths, candidates)."""
        at, widths = np.arange(1, HARMONICS + 1)[:, None, None] * candidates, np.array(WIDTHS)[:, None]
        top, _, each = self.contrast(at, candidates, widths)
        if self._independent is not None:
            half = np.maximum(widths * candidates, 0.5)
            apart = self._mean(at - half, at + half, np.append(0, self._independent.cumsum()))
            each = np.minimum(each, _z_score(top, self._values(2 * half), apart, DRAWS * self._values(2 * half)))
        return np.maximum(each[0], (each[0] > 1) * each.sum(axis=0) / np.sqrt(HARMONICS))

    def fundamental(self, peak: float) -> float:
        """The lowest frequency of which `peak` is a harmonic; `peak` itself if there is none."""
        for divisor in range(int(peak / (LEAST_CYCLES - 0.5)), 1, -1):
            spacing = np.array(peak / divisor)
            own = np.flatnonzero(np.gcd(np.arange(divisor), divisor) == 1)  # multiples in no sparser series
            top, side, score = self.contrast(spacing * np.append(own, divisor), spacing, np.array(WIDTHS)[:, None])
            usual = np.quantile((top - side)[:, :-1], 0.5, axis=1, method="lower")
            clear = score[:, :-1].sum(axis=1) > SERIES_SCORE * np.sqrt(len(own))
            if np.any(clear & (usual > SERIES_SHARE * (top - side)[:, -1].clip(0))):
                return float(spacing)
        return peak

    def centre(self, peak: float) -> float:
        """The mean frequency of the power above the background, in a window that slides to the peak's middle."""
        at, frequencies = np.array(peak), np.arange(len(self.power))
        top, side, score = self.contrast(at, at, np.array(WIDTHS))
        width = max(min(2 * WIDTHS[score.argmax()], WIDTHS[-1]) * peak, 1.0)  # no wider than need be, for the noise
        excess = (self.power - side.max()).clip(0) + 1e-12 * top[0]
        for _ in range(20):
            weights = excess * np.exp(-0.5 * ((frequencies - at) / width) ** 2)
            at = weights @ frequencies / weights.sum()
        return float(at)

    def _values(self, bins: NDArray) -> NDArray:
        """The independent values in a mean over so many bins. Under a Hann window, every other bin is one."""
        return self.count * (0.5 + bins / 2)

    def _mean(self, low: NDArray, high: NDArray, area: NDArray | None = None) -> NDArray:
        """Of the power between two frequencies, or of the spectrum whose cumulative sum is `area`."""
        area = self._area if area is None else area
        low, high = low.clip(0.5, self._bounds[-1] - 0.5), high.clip(1.0, self._bounds[-1])
        between = np.interp(high, self._bounds, area) - np.interp(low, self._bounds, area)
        return np.maximum(between / (high - low), self.power.min())
