"""Use Brian2 without depending on, or disturbing, the user's global settings."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from brian2 import prefs
from brian2.devices.device import reset_device, set_device

from gabalab.backends.brian import Capture

__all__ = ["plain_brian2"]

# The NumPy target needs no compiler, and is the quickest at building a network that never runs.
PREFERENCES = {"codegen.target": "numpy", "core.default_float_dtype": np.float64}

_device = Capture()
_lock = threading.RLock()  # Brian2's device, names and caches are global, so threads take turns


@contextmanager
def plain_brian2() -> Iterator[None]:
    """Inside, networks are built in memory as on the runtime device. The user's settings return afterwards."""
    with _lock:
        theirs = {name: prefs[name] for name in PREFERENCES}
        set_device(_device)
        prefs.update(PREFERENCES)
        try:
            yield
        finally:
            prefs.update(theirs)
            reset_device()
