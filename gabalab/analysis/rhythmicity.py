"""Whether a signal has a rhythm, and its fundamental frequency.

A rhythm is a peak that stands above the spectrum on both of its sides, so slow changes of rate and volleys at random
times are none. It repeats, so an on and an off response are none. In spikes it is shared between cells, so cells that
burst or are regular, but independent, are none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks
from scipy.stats import variation

from gabalab.analysis.activity import BIN
from gabalab.analysis.segments import INDUCED, WHOLE, Parts
from gabalab.analysis.spectral_peaks import LEAST_CYCLES, Spectrum
from gabalab.analysis.spectrum import BAND
from gabalab.analysis.surrogates import Trains, p_value, whitened

__all__ = ["Rhythm", "RhythmTest"]

LEAST_SCORE = 2.0  # of a peak that is worth a closer look; noise has higher ones
MARGIN = 0.4  # by which a score must beat that of white noise, which is only near to each kind of chance
STRICTER = 3  # times, is the test against independent cells, which may be the only one that they can fail
GLANCE, BEYOND = 12, 3  # a score that is so many times the best of the first few surrogates needs no more of them
LEAST_INTERVALS, MOST_CV = 3, 0.25  # of volleys that are a rhythm in themselves


@dataclass(frozen=True)
class Rhythm:
    """`frequency` is in Hz, and `strength` is the peak's power over its background. Both are NaN with no rhythm.

    `p_value` is that of the clearest peak which could be a rhythm in the band, and 1 if there is no such peak.
    """

    frequency: float = np.nan
    strength: float = np.nan
    p_value: float = np.nan


@dataclass(frozen=True)
class _Peak:
    """`part` is the place of the part of the signal that holds it."""

    frequency: float
    strength: float
    score: float
    synchrony: float
    part: int

    def verdict(self, chance: float, alpha: float) -> Rhythm:
        return Rhythm(self.frequency, self.strength, chance) if chance <= alpha else Rhythm(p_value=chance)


@dataclass(frozen=True)
class RhythmTest:
    """A rhythm lies in `band`, in Hz, and its p-value against so many `surrogates` is at most `alpha`."""

    band: tuple[float, float] = BAND
    surrogates: int = 99
    alpha: float = 0.01
    seed: int = 0

    def of_field(self, field: NDArray, parts: Parts) -> Rhythm:
        """The clearest rhythm of a field potential, in bins of 1 ms."""
        if not np.ptp(field) or not len(self._candidates(parts)):
            return Rhythm()
        peak = self._clearest([list(map(Spectrum, parts.powers(field), parts.counts))], parts)
        if peak is None:
            return Rhythm(p_value=1.0)
        return peak.verdict(self._against_noise(peak, [field], parts, np.random.default_rng(self.seed)), self.alpha)

    def of_spikes(self, populations: Sequence[Trains], parts: Parts) -> Rhythm:
        """The clearest rhythm in any of the populations."""
        populations = [trains for trains in populations if np.ptp(trains.counts)]
        if not populations or not len(self._candidates(parts)):
            return Rhythm()
        rng = np.random.default_rng(self.seed)
        spectra = [_spectra(trains, parts, _independent(trains, parts, rng)) for trains in populations]
        peak = self._clearest(spectra, parts)
        if peak is None:
            return Rhythm(p_value=1.0)
        chance = self._against_noise(peak, [trains.counts for trains in populations], parts, rng)
        if chance <= self.alpha and not all(trains.identical for trains in populations):
            chance = max(chance, self._against_independence(peak, populations, parts, rng))
        return peak.verdict(chance, self.alpha)

    def of_volleys(self, volleys: Sequence[NDArray], separation: float) -> Rhythm | None:
        """The rhythm of clear volleys that are too few for a spectrum, if they are more regular than random ones.

        `volleys` has each trial's times in seconds. Trials may repeat one response, so a surrogate is as many volleys
        as a usual trial has, at random times that keep the same `separation`.
        """
        each = list(map(np.diff, volleys))
        intervals, usual = np.concatenate(each), int(np.median([len(own) for own in each if len(own)] or 0))
        if usual < LEAST_INTERVALS:
            return None
        period, cv = intervals.mean(), variation(intervals)
        if cv > MOST_CV or not self.band[0] <= 1 / period <= self.band[1]:
            return None
        rng, least = np.random.default_rng(self.seed), min(separation, period / 2)
        chance = p_value(
            -cv, lambda: -variation(least + rng.exponential(period - least, usual)), self.surrogates, self.alpha
        )
        return Rhythm(1 / period, np.nan, chance) if chance <= self.alpha else None

    def _candidates(self, parts: Parts) -> NDArray:
        low, high = np.multiply(self.band, parts.segments[WHOLE].length * BIN)
        return np.arange(max(low, LEAST_CYCLES), high + 1e-9, 0.5)

    def _clearest(self, signals: list[list[Spectrum]], parts: Parts) -> _Peak | None:
        """The peak with the best score, of those that repeat and are no harmonic of something below the band."""
        lowest = self.band[0] * parts.segments[WHOLE].length * BIN - 0.5
        for score, spectra, part, candidate in _ranked(signals, self._candidates(parts)):
            spectrum = spectra[part]
            at = spectrum.centre(spectrum.fundamental(spectrum.centre(candidate)))
            if at < lowest:
                continue
            if part == WHOLE and len(spectra) > 1 and spectrum.is_kept_in(spectra[INDUCED], at):
                part = INDUCED
            # Trials that repeat one response make any shape significant, so its shape must speak for itself.
            repeated = part == WHOLE and len(spectra) > 1
            if spectrum.is_steady(at) or (not repeated and spectrum.repeats(at, self.alpha)):
                top, background, _ = spectrum.contrast(np.array(at), np.array(at), 0.0)
                synchrony = spectra[part].synchrony(np.array([candidate]))[0]
                frequency = at / (parts.segments[WHOLE].length * BIN)
                return _Peak(frequency, float(top / background), score, synchrony, part)
        return None

    def _against_noise(self, peak: _Peak, signals: list[NDArray], parts: Parts, rng: np.random.Generator) -> float:
        """The p-value of the peak's score, against the best that the signals have anywhere once they are whitened."""
        split = [each for signal in signals for each in zip(parts.split(signal), parts.segments, strict=True)]

        def chance() -> float:
            noise = (Spectrum(segments.power(whitened(part, rng)), len(segments.starts)) for part, segments in split)
            return max(each.scores(self._candidates(parts)).max() for each in noise)

        return p_value(peak.score - MARGIN, chance, self.surrogates, self.alpha)

    def _against_independence(
        self, peak: _Peak, populations: list[Trains], parts: Parts, rng: np.random.Generator
    ) -> float:
        """The p-value of the cells' synchrony at the peak, against their most anywhere once they are moved apart."""
        # Moving the cells also moves their spikes within the segments, which changes their own spectra a little.
        independent = [_independent(trains.apart(rng), parts, rng) for trains in populations]

        def chance() -> float:
            moved = (_spectra(each.apart(rng), parts, own) for each, own in zip(populations, independent, strict=True))
            return max(spectra[peak.part].synchrony(self._candidates(parts)).max() for spectra in moved)

        if peak.synchrony > BEYOND * max(chance() for _ in range(GLANCE)):
            return 1 / (1 + self.surrogates)
        found = p_value(peak.synchrony, chance, STRICTER * (1 + self.surrogates) - 1, self.alpha / STRICTER)
        return min(round(STRICTER * found, 12), 1.0)


def _independent(trains: Trains, parts: Parts, rng: np.random.Generator) -> NDArray:
    return np.sum([parts.powers(signal) for signal in trains.alone(rng)], axis=0)


def _spectra(trains: Trains, parts: Parts, independent: NDArray) -> list[Spectrum]:
    poisson = 2 * BIN * trains.counts.mean()
    each = zip(parts.powers(trains.counts), parts.counts, independent, strict=True)
    return [Spectrum(power, count, poisson, own) for power, count, own in each]


def _ranked(signals: list[list[Spectrum]], candidates: NDArray) -> list[tuple[float, list[Spectrum], int, float]]:
    """The score, the signal's spectra, the part and the frequency of each peak, from the best down."""
    peaks = []
    for spectra in signals:
        for part, spectrum in enumerate(spectra):
            scores = spectrum.scores(candidates)
            places = find_peaks(np.pad(scores, 1), height=LEAST_SCORE)[0] - 1
            peaks += [(scores[place], spectra, part, candidates[place]) for place in places]
    return sorted(peaks, key=lambda peak: -peak[0])
