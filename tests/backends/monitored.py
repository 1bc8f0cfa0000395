"""Run a network with Brian2's own `Network.run`, and hold an outcome to its monitors and final state."""

import numpy as np
from brian2 import EventMonitor, PopulationRateMonitor, StateMonitor, have_same_dimensions
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.backends.settings import plain_brian2


def assert_close(actual, expected, name):
    assert have_same_dimensions(actual, expected), name
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    # Brian2's cable solver loses some digits at a soma, and the capacitive current is a difference.
    close = (1e-6, 1e-6) if ".Ic" in name else (1e-8, 1e-13)
    assert_allclose(actual, expected, *close, err_msg=name)


def assert_is_brian2s(outcome, network, duration, trial=0):
    start = network.t
    with plain_brian2():
        network.run(duration, namespace={})
    for item in network.objects:
        if isinstance(item, EventMonitor):
            spikes = outcome.spikes[item.name]
            assert_array_equal(spikes[trial].steps, np.rint((item.t - start) / item.clock.dt), item.name)
            assert_array_equal(spikes[trial].cells, item.i[:], item.name)
            for name in item.record_variables - {"i", "t"}:
                key = f"{item.name}.{name}"
                assert_close(outcome.at_spikes[key][spikes.trials == trial], getattr(item, name)[:], key)
        elif isinstance(item, PopulationRateMonitor):
            assert_close(outcome.traces[f"{item.name}.rate"][trial, :, 0], item.rate[:], item.name)
        elif isinstance(item, StateMonitor):
            for name in item.record_variables:
                assert_close(outcome.traces[f"{item.name}.{name}"][trial], getattr(item, name).T, f"{item.name}.{name}")
    for key, values in outcome.state.items():
        owner, _, name = key.partition(".")
        if name not in ("in_flight", "delays_hash"):
            assert_close(values[trial], network[owner].state(name)[:], key)
