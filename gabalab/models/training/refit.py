"""Fit the output weights afresh to the E spike counts of a trained network."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["refitted"]


def refitted(w_out: NDArray, counts: NDArray[np.float32], labels: NDArray, penalty: float) -> NDArray:
    """Output weights by logistic regression with a ridge `penalty`, given `counts` of shape (trials, E cells).

    The voltage readout is all but linear in those counts. Neither a cell's shift to a least weight of 0, nor the
    scale that keeps the output units' mean drive, changes its decisions.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import

    fit = LogisticRegression(fit_intercept=False, max_iter=2000).fit(counts / np.float32(penalty**0.5), labels)
    weights = np.full(w_out.shape, np.nan)
    weights[:, fit.classes_] = fit.coef_.T if len(fit.classes_) > 2 else fit.coef_.T * [-1, 1]
    weights = np.nan_to_num(weights - np.nanmin(weights, axis=1, keepdims=True))  # 0 for a class never shown
    mean = counts.mean(axis=0, dtype=float)
    return weights * (mean @ w_out).sum() / max((mean @ weights).sum(), 1e-30)
