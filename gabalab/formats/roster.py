"""The cells that a user says a recording has: their populations, and those that never fired."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gabalab.analysis.activity import Activity
from gabalab.errors import InputError
from gabalab.tables import folded

__all__ = ["only_firing", "with_cells"]

MOST_CELLS = 10**6


def with_cells(activity: Activity, cells: Mapping[str, Sequence[int]]) -> Activity:
    """With the cells of these numbers in each population, and no other.

    A recording that has populations of its own keeps them, so each may count from 0. Otherwise the numbers decide.
    """
    try:
        listed = {str(name): np.asarray(numbers[: MOST_CELLS + 1]) for name, numbers in cells.items()}
        valid = all(own.ndim == 1 and own.dtype.kind in "iu" and len(own) for own in listed.values())
    except (AttributeError, TypeError, ValueError):
        valid = False
    if not valid or not 0 < sum(map(len, listed.values())) <= MOST_CELLS:
        raise InputError(f"cells needs the numbers of each population's cells, and at most {MOST_CELLS:,} in all.")
    roster = [(name, str(number)) for name, own in listed.items() for number in own.tolist()]
    present = set(map(folded, set(activity.populations)))
    by_name = len(present) > 1 or present <= set(map(folded, listed))
    places: dict[tuple[str, str], int] = {}
    for place, (name, number) in enumerate(roster):
        if places.setdefault((folded(name) * by_name, number), place) != place:
            raise InputError(f"--cells has the cell {number} twice, and the recording does not tell the two apart.")
    moved = []
    for name, number in zip(activity.populations.tolist(), activity.names.tolist(), strict=True):
        if (key := (folded(name) * by_name, number)) not in places:
            of = f" of {name}" * by_name
            raise InputError(f"The recording has a cell {number}{of}, which is not in --cells. List every cell there.")
        moved.append(places[key])
    populations, names = map(np.array, zip(*roster, strict=True))
    lacking = ", ".join(f"{n:,} of {name}" for name, n in Counter(np.delete(populations, moved).tolist()).items())
    note = (
        f"Cells in --cells that never fire in the recording: {lacking}. They count as silent, which lowers rates and "
        "participation, so list only cells that were recorded."
    )
    placed = np.array(moved, np.int32)[activity.cells]
    absences = replace(activity.absences, cells=np.array(moved)[activity.absences.cells])
    whole = replace(activity, cells=placed, names=names, populations=populations, absences=absences, lists_silent=True)
    return whole.noting(note * bool(lacking))


def only_firing(activity: Activity) -> Activity:
    """Marked as a table that cannot name a silent cell, with a count of the numbers that its cells skip."""
    names, skipped = activity.names, 0
    if all(name.isdecimal() for name in names.tolist()):
        shared = len(set(names)) == len(names)  # otherwise each population has numbers of its own
        for own in [names] if shared else [names[activity.populations == p] for p in set(activity.populations)]:
            numbers = set(map(int, own))
            skipped += max(numbers) - min(numbers) + 1 - len(numbers)
    return replace(activity, lists_silent=False).noting(
        "A table lists only cells that fire, so rates and participation are too high if any never did. "
        + f"The numbers of these {len(names):,} cells skip {skipped:,} others. " * bool(skipped)
        + "Give all the recorded cells with --cells."
    )
