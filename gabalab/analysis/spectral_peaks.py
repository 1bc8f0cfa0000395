"""The peaks of one spectrum: how far each stands out, where its middle is, and whether it is a harmonic or an echo."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.stats import norm

__all__ = ["LEAST_CYCLES", "Spectrum"]

WIDTHS = (0.0, 0.04, 0.08, 0.16)  # half-widths of the peaks that are sought, as shares of their frequency
SIDES = (0.25, 0.6)  # where the background lies, in the same terms
HARMONICS = 3
KNOWN = 16  # times as well as the spectrum itself, is that of independent cells known
SYNCHRONOUS = 4  # times the power of Poisson firing, which cells that are regular but independent do not reach
LEAST_CYCLES = 3  # in a segment
# A peak is a harmonic if the lower ones of its series have this score together, and this share of its power.
SERIES_SCORE, SERIES_SHARE = 2.3, 0.3
BROAD = 4  # times the power of the last two of those, which a harmonic does not have
SLOW = 0.3  # of a peak's frequency; a rhythm below that is cut down to the peak's height, or it would hide the rebounds
REACHES = (2, 4, 8, 16, 32)  # cycles, over which rebounds are summed
STEADY = 0.4  # after two periods, three cycles in a row have an autocorrelation of 1/3, and four of 1/2
MOST_EVOKED = 0.3  # of the height of a peak for which each trial is an observation
LINE = 3  # times the median power around it, above which power is no noise. One echo at most doubles it.
LEAST_REBOUND = 0.05  # of the largest; less may be a trace of the spectrum's slope


class Spectrum:
    """A mean over `count` segments. Frequencies are in units of its resolution.

    For spike counts, `poisson` is the power of Poisson firing, and `independent` is the spectrum of independent cells.
    """

    def __init__(self, power: NDArray, count: float, poisson: float = np.inf, independent: NDArray | None = None):
        self.power, self.count = power + 1e-9 * power.mean() + 1e-100, count
        self._synchronous, self._independent = SYNCHRONOUS * poisson, independent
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
        """Of a peak at each frequency. It scores no more than it stands above the spectrum of independent cells."""
        at, widths = _harmonics(candidates), np.array(WIDTHS)[:, None]
        return _best(np.minimum(self.contrast(at, candidates, widths)[2], self._above_independent(candidates)))

    def synchrony(self, candidates: NDArray) -> NDArray:
        """The score of each frequency against the spectrum of independent cells alone."""
        return _best(self._above_independent(candidates))

    def fundamental(self, peak: float) -> float:
        """The lowest frequency of which `peak` is a harmonic; `peak` itself if there is none."""
        widths = np.array(WIDTHS)
        top, side, score = self.contrast(np.array(peak), np.array(peak), widths)
        size = ((top - side) * np.maximum(2 * widths * peak, 1))[score.argmax()]
        for divisor in range(int(peak / (LEAST_CYCLES - 0.5)), 1, -1):
            spacing = np.array(peak / divisor)
            own = np.flatnonzero(np.gcd(np.arange(divisor), divisor) == 1)  # multiples in no sparser series
            top, side, score = self.contrast(spacing * np.append(own, divisor), spacing, widths[:, None])
            usual = np.quantile((top - side)[:, :-1], 0.5, axis=1, method="lower")
            if divisor > 3:  # gamma that waxes and wanes with theta has side peaks, but they do not reach down so far
                early = self.contrast(spacing * np.array([2, 3]), spacing, widths[:, None])
                usual = np.minimum(usual, (early[0] - early[1]).max(axis=1))
            clear = score[:, :-1].sum(axis=1) > SERIES_SCORE * np.sqrt(len(own))
            if not np.any(clear & (usual > SERIES_SHARE * (top - side)[:, -1].clip(0))):
                continue
            # Broad gamma that lies on a harmonic of theta is low, but has far more power than the harmonics before it.
            before = (top - side)[:, :-1][:, -2:] * np.maximum(2 * widths * spacing, 1)[:, None]
            if size > BROAD * before.max():
                return peak
            # Gamma may also lie at twice a harmonic of theta. Then theta's own series, tried before, had gaps.
            return float(spacing) if self.fundamental(float(spacing)) == spacing else peak
        return peak

    def centre(self, peak: float) -> float:
        """The mean frequency of the power above the background, in a window that slides to the peak's middle."""
        at, frequencies = np.array(peak), np.arange(len(self.power))
        top, side, score = self.contrast(at, at, np.array(WIDTHS))
        width = max(min(2 * WIDTHS[score.argmax()], WIDTHS[-1]) * peak, 1.0)  # no wider than need be, for the noise
        excess = (self.power - side.max()).clip(0) + 1e-12 * top[0]
        excess *= np.abs(frequencies - peak) <= max(peak / 2, 2)  # a far stronger rhythm would draw the window away
        for _ in range(20):
            weights = excess * np.exp(-0.5 * ((frequencies - at) / width) ** 2)
            at = weights @ frequencies / weights.sum()
        return float(at)

    def is_kept_in(self, part: "Spectrum", peak: float) -> bool:
        """Whether most of a peak's height is still there in the spectrum of the induced `part` of the signal."""
        top, side, score = self.contrast(np.array(peak), np.array(peak), np.array(WIDTHS))
        kept = part.contrast(np.array(peak), np.array(peak), np.array(WIDTHS))[0] * self.count / part.count
        return bool((top - kept < MOST_EVOKED * (top - side))[score.argmax()])

    def is_steady(self, peak: float) -> bool:
        """Whether the shared autocorrelation is as high after one and two periods as four cycles in a row make it."""
        kernels, _, shared = self._rebounds(peak)
        rebounds = kernels[:3] @ shared
        return bool(np.all(rebounds[1:] > STEADY * abs(rebounds[0]) * _overlap(np.array([1, 2]) / peak)))

    def repeats(self, peak: float, alpha: float) -> bool:
        """Whether the autocorrelation rebounds after more than one multiple of the period, at the level `alpha`.

        Two events that come a fixed time apart, such as an on and an off response, fill the spectrum with peaks too,
        but they give one rebound. So the evidence must hold without the largest. And what the cells share must rebound
        too, or else regular cells only lend their peaks to an input that has none.
        """
        kernels, power, shared = self._rebounds(peak)
        rebounds, cycles = kernels @ power, np.arange(len(kernels))
        every = _overlap(cycles / peak) * (cycles > 0) * (cycles <= np.array(REACHES)[:, None])
        lesser = every.copy()
        lesser[np.arange(len(REACHES)), np.where(every > 0, rebounds, -np.inf).argmax(axis=1)] = 0
        span = 2 * int(peak / 4) + 3
        noise = uniform_filter1d(np.minimum(power, LINE * median_filter(power, span)), span)

        def beats_chance(weights: NDArray, spectrum: NDArray, least: float) -> bool:
            error = np.sqrt((weights @ kernels) ** 2 @ noise**2 * 2 / self.count)
            needed = np.maximum(norm.isf(alpha / len(REACHES)) * error, least)
            return bool(np.any(weights @ kernels @ spectrum > needed))

        return beats_chance(lesser, power, LEAST_REBOUND * rebounds[1:].max()) and beats_chance(every, shared, 0)

    def _above_independent(self, candidates: NDArray) -> NDArray:
        """Z-scores; shape (harmonics, widths, candidates)."""
        at, half = _harmonics(candidates), np.maximum(np.array(WIDTHS)[:, None] * candidates, 0.5)
        if self._independent is None:
            return np.full_like(at + half, np.inf)
        top = self._mean(at - half, at + half)
        apart = self._mean(at - half, at + half, np.append(0, self._independent.cumsum()))
        return _z_score(top, self._values(2 * half), apart, KNOWN * self._values(2 * half))

    def _rebounds(self, peak: float) -> tuple[NDArray, NDArray, NDArray]:
        """Kernels, the power that they weigh, and its part that the cells share, up to twice the frequency of `peak`.

        Kernel k gives the autocorrelation at k periods, less its mean half a period before and after.
        """
        ratio = np.arange(min(int(2 * peak) + 1, len(self.power))) / peak
        whole = self.power[: len(ratio)]
        power = np.minimum(whole, whole[ratio >= SLOW].max())
        shared = power if self._independent is None else power * (1 - self._independent[: len(ratio)] / whole)
        cycles = np.arange(np.clip(int(peak / 2), 2, REACHES[-1]) + 1)  # up to half a segment
        return np.sin(np.pi * ratio / 2) ** 2 * np.cos(2 * np.pi * cycles[:, None] * ratio), power, shared

    def _values(self, bins: NDArray) -> NDArray:
        """The independent values in a mean over so many bins. Under a Hann window, every other bin is one."""
        return self.count * (0.5 + bins / 2)

    def _mean(self, low: NDArray, high: NDArray, area: NDArray | None = None) -> NDArray:
        """Of the power between two frequencies, or of the spectrum whose cumulative sum is `area`."""
        area = self._area if area is None else area
        low, high = low.clip(0.5, self._bounds[-1] - 0.5), high.clip(1.0, self._bounds[-1])
        between = np.interp(high, self._bounds, area) - np.interp(low, self._bounds, area)
        return np.maximum(between / (high - low), self.power.min())


def _harmonics(candidates: NDArray) -> NDArray:
    return np.arange(1, HARMONICS + 1)[:, None, None] * candidates


def _best(each: NDArray) -> NDArray:
    """Over the widths, of a peak alone or with its harmonics."""
    return np.maximum(each[0], (each[0] > 1) * each.sum(axis=0) / np.sqrt(HARMONICS)).max(axis=0)


def _z_score(first: NDArray, a: NDArray, other: NDArray, b: NDArray) -> NDArray:
    """The signed root of the likelihood ratio for two gamma variables, which are means of `a` and `b` values."""
    deviance = 2 * ((a + b) * np.log((a * first + b * other) / (a + b)) - a * np.log(first) - b * np.log(other))
    return np.sign(first - other) * np.sqrt(deviance.clip(0))


def _overlap(lags: NDArray) -> NDArray:
    """The autocorrelation of a Hann window, at lags that are shares of its length."""
    return ((1 - lags) * (2 + np.cos(2 * np.pi * lags)) + 1.5 / np.pi * np.sin(2 * np.pi * lags)) / 3
