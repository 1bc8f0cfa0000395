"""The numbers that are missing from a series of cells or trials."""

import re
from collections.abc import Sequence

import numpy as np

__all__ = ["skipped_numbers"]

APART = 10  # times the length of the series; a longer gap lies between two blocks of numbers


def skipped_numbers(labels: Sequence[str]) -> int:
    """How many are missing between labels such as 7, or trial_7. Numbers that rise in even steps skip none."""
    series: dict[str, set[int]] = {}
    for label in labels:
        if match := re.fullmatch(r"(.*?)([0-9]{1,18})", label):
            series.setdefault(match[1], set()).add(int(match[2]))
    skipped = 0
    for numbers in series.values():
        steps = np.diff(sorted(numbers))
        steps = steps[steps <= APART * len(numbers)]
        if len(steps):
            skipped += int((steps // (np.gcd.reduce(steps) if len(steps) > 1 else 1) - 1).sum())
    return skipped
