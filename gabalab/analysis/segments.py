"""The segments of Welch's spectrum, and the parts of a signal that do and do not repeat in every trial."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from brian2 import second
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gabalab.analysis.activity import BIN, Activity
from gabalab.analysis.spectrum import power_spectrum
from gabalab.spikes import Spikes

__all__ = ["INDUCED", "WHOLE", "Parts", "Segments"]

WHOLE, INDUCED = 0, 1  # places among the parts
LONGEST = 1000  # bins in a segment
AT_ONCE = 256  # segments, which bounds the memory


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


class Parts:
    """A signal whole and, if it has several trials, its induced part and its evoked part.

    The evoked part is the mean over trials. However many trials repeat it, it is one observation of a waveform, so
    the whole signal's peaks look surer than they are.

    Attributes
    ----------
    segments : of each part
    counts : of each part, the number of its segments that are independent observations
    """

    def __init__(self, activity: Activity) -> None:
        whole = Segments.within(activity.edges, activity.usual_length)
        self.segments, self.counts = [whole], [float(len(whole.starts))]
        self._firsts, self._lengths = activity.edges[:-1], np.diff(activity.edges)
        if len(np.unique(activity.origins)) > 1:
            shifts = np.rint(activity.delays / BIN).astype(np.int64) - self._firsts
            self._places = np.arange(activity.edges[-1]) + shifts.repeat(self._lengths)  # from the trial's start
            self._trials = np.bincount(self._places).clip(1)
            evoked = Segments.within(np.array([0, len(self._trials)]), whole.length)
            left = 1 - len(self._trials) / len(self._places)  # taking the mean uses up one trial
            self.segments += [whole, evoked]
            self.counts += [max(left * len(whole.starts), 1), len(evoked.starts)]

    def split(self, signal: NDArray) -> list[NDArray]:
        """Each trial loses the evoked part at its own size, since responses adapt. All keep the noise's power."""
        if len(self.segments) == 1:
            return [signal]
        centred = signal - (np.add.reduceat(signal, self._firsts) / self._lengths).repeat(self._lengths)
        total = np.bincount(self._places, centred)
        evoked = (total / self._trials)[self._places]
        fit, size = np.add.reduceat(centred * evoked, self._firsts), np.add.reduceat(evoked**2, self._firsts)
        centred -= (fit / size.clip(1e-300)).repeat(self._lengths) * evoked
        return [signal, centred, total / np.sqrt(self._trials)]

    def powers(self, signal: NDArray) -> list[NDArray[np.float64]]:
        """The spectrum of each part."""
        return [segments.power(part) for segments, part in zip(self.segments, self.split(signal), strict=True)]
