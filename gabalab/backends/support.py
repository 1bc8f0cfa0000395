"""The features that only some backends have. `batch` has them all; the reader refuses what none has."""

from gabalab.backends.circuit import Circuit
from gabalab.errors import UnsupportedError

__all__ = ["check_support"]

FEATURES: dict[str, set[str]] = {
    "cuda": {
        "noise and random numbers",
        "PoissonGroup",
        "PoissonInput",
        "TimedArray",
        "subgroups",
        "subclasses",
        "inactive objects",
        "summed variables",
        "N, N_incoming and N_outgoing in synapses",
    },
    "brian2": set(),
    "brian2cuda": set(),
}


def check_support(circuit: Circuit, backend: str) -> None:
    offered = FEATURES.get(backend, circuit.features)
    if lacking := [f"{name} (used by {user!r})" for name, user in circuit.features.items() if name not in offered]:
        raise UnsupportedError(f"The backend {backend!r} does not support {', '.join(lacking)}. Use 'batch'.")
