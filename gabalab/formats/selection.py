"""What to take from a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from brian2 import Quantity, ms

from gabalab.errors import InputError, unknown
from gabalab.units import single, text, whole

__all__ = ["POPULATION_KEYS", "Selection"]

POPULATION_KEYS = ("population", "cell_type", "celltype", "neuron_type")


@dataclass(frozen=True)
class Selection:
    """`gabalab.protocols.analyse` explains these."""

    start: Quantity | None = None
    stop: Quantity | None = None
    ignore_trials: bool = False
    lfp: str | None = None
    channel: int = 0
    decimal: str | None = None
    columns: Sequence[str] = ()
    time_unit: Quantity | None = None
    cells: Mapping[str, Sequence[int]] | None = None

    def __post_init__(self) -> None:
        for name, value in (("start", self.start), ("stop", self.stop)):
            if value is not None:
                single(name, value, ms)
        if self.start is not None and self.stop is not None and self.stop <= self.start:
            raise InputError(f"stop must come after start, {text(self.start)}, not at {text(self.stop)}.")
        whole("channel", self.channel, 0)
        if self.time_unit is not None:
            single("time_unit", self.time_unit, ms, "positive")
        if isinstance(self.columns, str) or not all(isinstance(name, str) and name for name in self.columns):
            raise InputError("columns must be a list of names, such as time_ms and cell.")

    @property
    def window(self) -> tuple[float | None, float | None]:
        """The start and stop in seconds."""
        return None if self.start is None else float(self.start), None if self.stop is None else float(self.stop)

    def signal(self, names: Sequence[str]) -> str | None:
        """The signal to take as the LFP: the one asked for, else the first with "lfp" in its name."""
        if self.lfp is not None and self.lfp not in names:
            raise unknown("signal", self.lfp, names)
        return self.lfp or next((name for name in names if "lfp" in name.casefold()), None)

    def column(self, channels: int) -> int:
        return whole("channel", self.channel, 0, channels - 1)
