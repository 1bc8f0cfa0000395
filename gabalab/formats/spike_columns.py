"""Which columns of a table hold the times, cells, populations and trials, under the names that simulators use."""

import math
import re
from dataclasses import dataclass

from brian2 import Quantity

from gabalab.errors import InputError
from gabalab.formats.selection import POPULATION_KEYS
from gabalab.tables import TextTable, folded
from gabalab.units import text

__all__ = ["SpikeColumns", "is_header"]

UNITS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3}
TIME = re.compile(r"(?:(?:spike_?)?time(?:stamp)?s?|t|spkt)(?:_*[_(\[/](?!offset)(\w+)[)\]]?)?")
LABELS = {
    "cell": re.compile(r"(cell|neuron)(_?ids?)?|node_?ids?|senders?|gids?|spkid"),
    "population": re.compile("|".join(POPULATION_KEYS)),
    "trial": re.compile("trial"),
}


@dataclass(frozen=True)
class SpikeColumns:
    """`unit` is that of `time`, in seconds. `labels` has the column of the cell, and any of population and trial."""

    time: str
    unit: float
    labels: dict[str, str]
    unused: list[str]

    @classmethod
    def of(cls, table: TextTable, time_unit: Quantity | None) -> "SpikeColumns":
        units = {name: UNITS.get(match[1]) for name in table.names if (match := TIME.fullmatch(folded(name)))}
        time = _only(table, "time_ms or time_s", [name for name, unit in units.items() if unit] or list(units))
        stated = units[time]
        if time_unit is None and stated is None:
            raise InputError(
                f"{table.path}: which unit has the column {time!r}? Give --time-unit, such as ms, or 0.1ms for steps."
            )
        if time_unit is not None and stated and not math.isclose(stated, float(time_unit)):
            raise InputError(f"{table.path} has the column {time!r}, but --time-unit is {text(time_unit)}.")
        labels = {}
        for role, pattern in LABELS.items():
            names = [name for name in table.names if pattern.fullmatch(folded(name))]
            if names or role == "cell":
                labels[role] = _only(table, role, [name for name in names if folded(name) == role] or names)
        unused = [name for name in table.names if name and name not in (time, *labels.values())]
        return cls(time, stated or float(time_unit), labels, unused)  # type: ignore[arg-type]


def is_header(cells: list[str]) -> bool:
    return all(any(pattern.fullmatch(folded(cell)) for cell in cells) for pattern in (TIME, LABELS["cell"]))


def _only(table: TextTable, role: str, names: list[str]) -> str:
    if len(names) != 1:
        raise InputError(
            f"{table.path} needs one column {role}, and has: {', '.join(names or table.names)[:200]}. Name all its "
            "columns in order with --columns."
        )
    return names[0]
