"""`simulate` goes on from an earlier outcome, and never takes a final state for a first one."""

import numpy as np
import pytest
from brian2 import Network, NeuronGroup, SpikeMonitor, StateMonitor, Synapses, ms, mV
from numpy.testing import assert_array_equal

from gabalab.backends import Recording, simulate
from gabalab.backends.settings import plain_brian2
from gabalab.errors import InputError


@pytest.fixture(scope="module")
def network():
    model = "dv/dt = (drive - v + 2*mV * sqrt(10*ms) * xi) / (10*ms) : volt (unless refractory)"
    rules = {"threshold": "v > 10*mV", "reset": "v = 0*mV", "refractory": 2 * ms}
    with plain_brian2():
        cells = NeuronGroup(9, model, method="euler", **rules, namespace={"drive": 20 * mV}, name="cells")
        trace = "dx/dt = -x / (20*ms) : 1 (event-driven)"
        synapses = Synapses(cells, cells, trace, "x += 1; v -= x * 0.1*mV", delay=3 * ms, name="synapses")
        synapses.connect()
        monitors = SpikeMonitor(cells, name="spikes"), StateMonitor(cells, "v", True, dt=0.7 * ms, name="m")
        return Network(cells, synapses, monitors)


def test_runs_that_follow_each_other_equal_one_long_run(network):
    given = {"trials": 2, "values": {"drive": [15, 30] * mV, "v": 5 * mV}, "seed": 4}
    whole, outcomes = simulate(network, 60 * ms, **given), [simulate(network, 20 * ms, **given)]
    for _ in range(2):
        outcomes.append(simulate(network, 20 * ms, after=outcomes[-1]))
    assert whole.spikes["spikes"].totals.min() > 10
    for k, outcome in enumerate(outcomes):
        assert outcome.spikes["spikes"] == whole.spikes["spikes"].window(200 * k, 200 * (k + 1))
    samples = np.concatenate([np.asarray(outcome.traces["m.v"]) for outcome in outcomes], axis=1)
    assert_array_equal(samples[:, np.isfinite(samples[0, :, 0])], np.asarray(whole.traces["m.v"]))


def test_new_values_overrule_the_earlier_state_and_values(network):
    first = simulate(network, 7 * ms, values={"drive": 30 * mV})
    later = simulate(network, 50 * ms, 3, after=first, values={"v": -5 * mV, "drive": 0 * mV})
    assert_array_equal(later.traces["m.v"][:, 0] / mV, -5)
    assert not later.spikes["spikes"].totals.any()


@pytest.mark.parametrize("name", ["cells.lastspike", "synapses.lastupdate"])
def test_a_final_state_is_not_taken_as_values_at_the_start(network, name):
    with pytest.raises(InputError, match=f"{name} reaches .* after=outcome"):
        simulate(network, 10 * ms, values={name: simulate(network, 30 * ms).state[name]})


def test_an_outcome_that_cannot_go_on_is_refused(network):
    with pytest.raises(InputError, match="no final state"):
        simulate(network, ms, after=simulate(network, ms, recording=Recording(state=False)))
    with pytest.raises(InputError, match="has 2 trials"):
        simulate(network, ms, 3, after=simulate(network, ms, 2))
