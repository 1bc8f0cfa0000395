"""The four outcomes of a classifier whose class cells may fire together, or not at all."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["OUTCOMES", "outcome_shares"]

OUTCOMES = ("right", "wrong", "confused", "unidentified")


def outcome_shares(active: NDArray[np.bool_], classes: ArrayLike, labels: ArrayLike) -> NDArray[np.float64]:
    """The share of each of `OUTCOMES`, from the active class cells (patterns, classes) and the true labels."""
    count = active.sum(axis=1)
    own = np.asarray(classes)[active.argmax(axis=1)] == np.asarray(labels)
    return np.mean([(count == 1) & own, (count == 1) & ~own, count > 1, count == 0], axis=1)
