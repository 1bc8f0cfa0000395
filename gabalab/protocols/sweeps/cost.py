"""The disk and the time that the rest of a sweep will take."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from gabalab.analysis.consensus import TALLY
from gabalab.errors import InputError
from gabalab.protocols.results import Variable, dataset
from gabalab.protocols.sweeps.bench import rows
from gabalab.protocols.sweeps.points import Group, Points

__all__ = ["check_disk", "disk_bytes", "estimate", "in_words"]

PILOTS = 4  # pieces that are timed
REPORT_BYTES = 10**6  # the figures and the page
BLOCK = 4096  # the least that a file takes
NUMBER_BYTES = 20  # in the CSV


def disk_bytes(points: Points, groups: Sequence[Group]) -> int:
    """At the fullest, when the results have been written and the pieces are not yet removed."""
    measures = len(points.measures)
    netcdf, csv = 24 * measures + 90, NUMBER_BYTES * (3 * measures + 1) + 8 * len(points.columns)
    stored = 48 * measures + 16 + 8 * TALLY * points.benches[0].counts_cycles  # of a point, in a piece
    pieces = sum(group.pieces * (BLOCK + group.together * stored) for group in groups)
    return len(points.keys) * (netcdf + csv) + pieces + REPORT_BYTES


def check_disk(folder: Path, needed: int) -> None:
    folder = folder.resolve()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        raise InputError(
            f"The study needs about {_size(needed)} in {folder}, and {_size(free)} are free. "
            "Choose another `out`, or fewer points or images."
        )


def estimate(points: Points, groups: Sequence[Group], cores: int) -> xr.Dataset:
    """Time a few pieces from across the study on this machine. Nothing is stored."""
    kernels = len({(group.first, *group.layout[:5]) for group in groups})
    work = np.array([group.trials * _size_of_trial(group) for group in groups])
    simulating, compiling, fault = [], [0.0], ""
    for share in (np.arange(PILOTS) + 0.5) / PILOTS if groups else ():
        group = groups[np.searchsorted(work.cumsum(), share * work.sum())]
        bench = group.bench.blocks(group.layout)[0]
        members = np.random.default_rng(int(share * PILOTS)).choice(
            group.members, min(group.together, len(group.members))
        )
        start = time.perf_counter()
        replace(bench, images=bench.images[:1], encodings=1).measure(rows(points.columns, members[:1]))
        ready = time.perf_counter()
        fault = max(fault, *bench.measure(rows(points.columns, members))["cause"].tolist())
        trials = len(members) * len(bench.images) * bench.encodings
        simulating.append((time.perf_counter() - ready) / (trials * _size_of_trial(group)))
        compiling.append(ready - start)
    seconds, once = work.sum() * np.mean(simulating or 0), kernels * max(compiling)
    found = {
        "points": (len(points.keys), "", "in the study"),
        "points_left": (sum(len(group.members) for group in groups), "", "that are not yet in the output folder"),
        "trials": (sum(group.trials for group in groups), "", "left to run"),
        "compilations": (kernels, "", "one for each network, time step and size"),
        "cores": (cores, "", "that the time is for"),
        "core_time": (seconds + once, "s", "over all cores"),
        "time": (seconds / min(cores, max(1, sum(group.pieces for group in groups))) + once, "s", "on these cores"),
        "disk": (disk_bytes(points, groups), "B", "at the fullest"),
        "fault": (fault, "", "why one of the timed points failed or diverged; empty if none did"),
    }
    return dataset({name: Variable((), *rest) for name, rest in found.items()})


def in_words(cost: xr.Dataset) -> str:
    found = {name: value.item() for name, value in cost.items()}
    return (
        f"points  {found['points']:,}, of which {found['points_left']:,} are left to run\n"
        f"trials  {found['trials']:,}\n"
        f"time    about {_time(found['time'])} on {found['cores']} core(s); {_time(found['core_time'])} on one\n"
        f"disk    about {_size(found['disk'])}"
    ) + (f"\nA timed point failed or diverged: {found['fault']}" if found["fault"] else "")


def _size_of_trial(group: Group) -> float:
    dt, exc, inh, _, _, replayed, duration, _ = group.layout
    return float(duration / dt * (exc + inh) * (1 + replayed))


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _time(seconds: float) -> str:
    unit, length = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / length:,.0f} {unit}"
