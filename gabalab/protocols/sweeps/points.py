"""Cut the points of a sweep that are not yet done into pieces, and gather what the pieces find."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import stdtrit

from gabalab.analysis.bootstrap import LEVEL
from gabalab.analysis.consensus import consensus
from gabalab.protocols.contents import is_untouched
from gabalab.protocols.runner import Measures, Piece, Runner
from gabalab.protocols.sweeps.bench import FAILED, OK, STATUSES, Bench, layouts, rows
from gabalab.protocols.sweeps.settings import Columns, default
from gabalab.provenance import code_hash
from gabalab.storage import digest

__all__ = ["Group", "Points"]


@dataclass(frozen=True)
class Group:
    """Points of one network that have the same layout. `members` index the columns, and start at `first` overall."""

    bench: Bench
    layout: NDArray
    members: NDArray[np.intp]
    first: int

    @property
    def trials(self) -> int:
        return len(self.members) * len(self.bench.images) * self.bench.encodings

    @property
    def together(self) -> int:
        """Points in one piece."""
        return max(1, self.bench.capacity(self.layout) // len(self.bench.images))

    @property
    def pieces(self) -> int:
        return -(-len(self.members) // self.together) * -(-len(self.bench.images) // self.bench.capacity(self.layout))


class Points:
    """Every point of every network, with its results so far.

    A point's key is a hash of all that decides it, and not of the study that it is in. So a larger study finds
    the points of a smaller one, and a setting that is named at its default is the same as one left out.
    """

    def __init__(self, benches: Sequence[Bench], columns: Columns) -> None:
        self.benches, self.columns, self.measures = benches, columns, benches[0].measures
        self.keys = np.concatenate([_keys(bench, columns) for bench in benches])
        self.done = np.zeros(len(self.keys), bool)
        self.status = np.zeros(len(self.keys), np.int8)
        self.cause = np.full(len(self.keys), "", object)
        self.no_frequency = np.full(len(self.keys), "", object)
        self.values = np.full((len(self.keys), len(self.measures), 3), np.nan)
        self._order = np.argsort(self.keys)
        self._sorted = self.keys[self._order]

    def contain(self, earlier: xr.Dataset) -> bool:
        is_sweep = earlier.attrs["protocol"] == "sweep" and is_untouched(earlier)
        return is_sweep and bool(np.isin(_stored_keys(earlier), self.keys).all())

    def keys_as_text(self) -> NDArray[np.str_]:
        """For a result, since NetCDF 3 has no integers this wide."""
        return np.array([f"{key:016x}" for key in self.keys.tolist()])

    def adopt_results(self, earlier: xr.Dataset) -> None:
        values = np.stack([earlier[measure.name].values.reshape(-1, 3) for measure in self.measures], axis=1)
        status = (earlier["status"].values.reshape(-1, 1) == np.array(STATUSES)).argmax(axis=1)
        reasons = earlier["no_frequency"].values.ravel() if "no_frequency" in earlier else np.full(len(status), "")
        self._adopt(_stored_keys(earlier), values, reasons, status, earlier["cause"].values.ravel())

    def adopt_pieces(self, pieces: Iterable[Measures]) -> None:
        for piece in pieces:
            if len(piece.get("key", ())) and "tally" in piece and piece["sums"].shape[1] == len(self.measures):
                values, reasons = self._judged(piece["sums"], piece["tally"])
                self._adopt(piece["key"], values, reasons, piece["status"], piece["cause"])

    def missing(self) -> list[Group]:
        """In an order that needs each kernel once."""
        groups, count = [], len(self.columns["seed"])
        for number, bench in enumerate(self.benches):
            left = np.flatnonzero(~self.done[number * count : (number + 1) * count])
            found = layouts(rows(self.columns, left), bench.network)
            order = np.lexsort(found.T[::-1])
            cuts = np.flatnonzero(np.diff(found[order], axis=0).any(axis=1)) + 1
            groups += [Group(bench, found[p[0]], left[p], number * count) for p in np.split(order, cuts) if len(p)]
        return groups

    def pieces(self, group: Group) -> Iterator[tuple[NDArray[np.intp], bool, Piece]]:
        """Each piece, after its points and whether it is their last. Large points take a piece for each block."""
        blocks, together = group.bench.blocks(group.layout), group.together
        for start in range(0, len(group.members), together):
            members = group.members[start : start + together]
            keys = self.keys[group.first + members if len(blocks) == 1 else slice(0)]
            for block in blocks:
                arguments = {"bench": block, "columns": rows(self.columns, members), "keys": keys}
                trials = len(members) * len(block.images) * block.encodings
                yield group.first + members, block is blocks[-1], Piece(_piece, arguments, trials)

    def compute(self, runner: Runner, groups: Sequence[Group]) -> None:
        submitted, returned = tee(work for group in groups for work in self.pieces(group))
        measured = runner.run((piece for *_, piece in submitted), sum(group.trials for group in groups))
        sums = tallies = np.zeros(())
        try:
            for found, (points, last, _) in zip(measured, returned, strict=True):
                sums, tallies = sums + found["sums"], tallies + found["tally"]
                first_fault = (found["status"] != OK) & (self.status[points] == OK)
                self.status[points[first_fault]] = found["status"][first_fault]
                self.cause[points[first_fault]] = found["cause"][first_fault].tolist()
                if last:
                    good = self.status[points] == OK
                    self.values[points[good]], self.no_frequency[points[good]] = self._judged(sums[good], tallies[good])
                    self.done[points] = True
                    sums = tallies = np.zeros(())
        finally:
            measured.close()

    def _adopt(self, keys: NDArray, values: NDArray, reasons: NDArray, status: NDArray, cause: NDArray) -> None:
        """Take over the points that are among ours. Those that failed are tried again."""
        starts, stops = (np.searchsorted(self._sorted, keys, side) for side in ("left", "right"))
        counts = (stops - starts) * (status != FAILED)  # a study may list a point twice
        theirs = np.repeat(np.arange(len(keys)), counts)
        ours = self._order[starts[theirs] + np.arange(len(theirs)) - (np.cumsum(counts) - counts)[theirs]]
        self.values[ours], self.status[ours], self.done[ours] = values[theirs], status[theirs], True
        self.cause[ours] = cause[theirs].tolist()
        self.no_frequency[ours] = reasons[theirs].tolist()

    def _judged(self, sums: NDArray, tallies: NDArray) -> tuple[NDArray[np.float64], NDArray]:
        """The estimates that may be reported, and for each point why it has no frequency."""
        values, reasons = self._estimates(sums), np.full(len(sums), "", object)
        for point, total in enumerate(tallies if tallies.size else ()):
            judged = consensus(total)
            reasons[point] = judged.reason
            for place, measure in enumerate(self.measures):
                if measure.counts_cycles:
                    values[point, place] = judged.screen(measure.name, values[point, place])
        return values, reasons

    def _estimates(self, sums: NDArray) -> NDArray[np.float64]:
        """Each ratio of totals with its interval, by Student's t over images; shape (points, measures, 3)."""
        images, above, below, above_squared, both, below_squared = np.moveaxis(sums, -1, 0)
        with np.errstate(all="ignore"):
            ratio = above / below
            scatter = (above_squared - 2 * ratio * both + ratio**2 * below_squared).clip(0)
            margin = stdtrit(images - 1, (1 + LEVEL) / 2) * np.sqrt(scatter * images / (images - 1)) / below
        found = np.stack([ratio, ratio - margin, ratio + margin], axis=-1)
        return np.where([[measure.share] for measure in self.measures], found.clip(0, 1), found)


def _stored_keys(results: xr.Dataset) -> NDArray[np.uint64]:
    return np.array([int(key, 16) for key in results["key"].values.ravel().tolist()], np.uint64)


def _keys(bench: Bench, columns: Columns) -> NDArray[np.uint64]:
    context = digest(code_hash(), bench)

    def number(*content: object) -> int:
        return int.from_bytes(hashlib.sha256(repr((context, *content)).encode()).digest()[:8])

    keys = np.full(len(columns["seed"]), number(), np.uint64)
    for name, values in columns.items():
        usual = None if name == "seed" else default(name, bench.network)
        levels, level = np.unique(values, return_inverse=True)
        keys += np.array([0 if value == usual else number(name, value) for value in levels.tolist()], np.uint64)[level]
    return keys


def _piece(bench: Bench, columns: Columns, keys: NDArray[np.uint64]) -> Measures:
    """The sums over images that give each mean and its interval, however a point is cut into blocks."""
    found = bench.measure(columns)
    above, below = found["totals"][:, :, 0], found["totals"][:, :, 1]
    sums = np.stack([below > 0, above, below, above**2, above * below, below**2], axis=2).sum(axis=3)
    return {"key": keys, "sums": sums, "tally": found["tally"], "status": found["status"], "cause": found["cause"]}
