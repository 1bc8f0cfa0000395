"""Read a Brian2 network into a `Circuit`.

Brian2 prepares the network as for a run of its own, so its checks and errors apply. `blocks` then takes the statements
of each object from its code, `names` finds what they refer to, and `cable` writes out a `SpatialNeuron`'s solver.
"""

from gabalab.backends.reading.reader import read_circuit, read_in_place

__all__ = ["read_circuit", "read_in_place"]
