"""Read the digits of a stream from the output voltage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from gabalab.analysis.evidence import segment_means
from gabalab.backends import Outcome, Recording
from gabalab.errors import InputError
from gabalab.models.readout import credit, voltage_trace
from gabalab.spikes import Spikes

__all__ = ["RECORDING", "Reading", "end_to_end", "read"]

RECORDING = Recording(("exc", "inh"), {"voltage": voltage_trace(1)}, state=False)


@dataclass(frozen=True)
class Reading:
    """One row for each segment: the time for which one digit was shown.

    Attributes
    ----------
    logits : shape (segments, classes)
        The mean output voltage over the window that ends with the segment.
    input_spikes, e_spikes, i_spikes : shape (segments,)
    """

    logits: NDArray[np.float64]
    input_spikes: NDArray[np.int64]
    e_spikes: NDArray[np.int64]
    i_spikes: NDArray[np.int64]

    @classmethod
    def concatenate(cls, parts: Sequence["Reading"]) -> "Reading":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def silent(self) -> NDArray[np.bool_]:
        """Segments with no input spike or no E spike. Their logits are only the trace of an earlier digit."""
        return (self.input_spikes == 0) | (self.e_spikes == 0)

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The softmax of the logits. All classes are alike for a silent segment."""
        return softmax(self._evidence, axis=1)

    @property
    def predicted(self) -> NDArray[np.int64]:
        """The class with the largest logit; -1 for a silent segment or a tie."""
        best = self._evidence == self._evidence.max(axis=1, keepdims=True)
        return np.where(best.sum(axis=1) == 1, best.argmax(axis=1), -1)

    def credit(self, labels: ArrayLike) -> NDArray[np.float64]:
        """1 for a right answer, and 1/k for a tie among k classes. A silent segment scores chance."""
        labels, (segments, classes) = np.asarray(labels), self.logits.shape
        if labels.shape != (segments,) or labels.dtype.kind not in "iu" or np.any((labels < 0) | (labels >= classes)):
            raise InputError(f"Each of the {segments} segments needs a label from 0 to {classes - 1}.")
        return credit(self._evidence, labels)

    @property
    def _evidence(self) -> NDArray[np.float64]:
        return self.logits * ~self.silent[:, None]


def end_to_end(segments: Spikes, streams: int = 1) -> Spikes:
    """Join trials in time, into so many streams of equal length."""
    return Spikes(segments.counts.reshape(streams, -1), segments.cells, segments.size)


def read(inputs: Spikes, outcome: Outcome, steps: ArrayLike, window: int | None = None) -> Reading:
    """The segments of every trial, which last `steps`. The window is each one's own length unless given."""
    lengths = np.asarray(steps)
    ends = lengths.cumsum()
    logits = segment_means(np.asarray(outcome.traces["voltage"]), ends, window or lengths)
    groups = (inputs, outcome.spikes["exc"], outcome.spikes["inh"])
    counts = (np.add.reduceat(spikes.counts, ends - lengths, axis=1, dtype=np.int64).ravel() for spikes in groups)
    return Reading(logits.reshape(-1, logits.shape[-1]), *counts)
