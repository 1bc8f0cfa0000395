import pytest
from brian2 import defaultclock, ms, prefs, set_device, start_scope

import gabalab.device  # noqa: F401


@pytest.fixture(autouse=True)
def _device():
    """Each test starts on the strict device. Brian2's own, where a test turns to it, uses NumPy."""
    target, prefs.codegen.target = prefs.codegen.target, "numpy"
    start_scope()
    set_device("gabalab", strict=True)
    yield
    defaultclock.dt, prefs.codegen.target = 0.1 * ms, target
    set_device("runtime")
