"""`simulate` runs each of Brian2's features as Brian2 does, in every trial."""

import numpy as np
import pytest
from brian2 import Network, NetworkOperation, NeuronGroup, magic_network, ms, stop
from monitored import assert_is_brian2s
from scenes import SCENES
from scipy import stats

from gabalab.backends import Recording, Trace, prepare, simulate
from gabalab.backends.settings import plain_brian2
from gabalab.errors import InputError


def network_of(name):
    with plain_brian2():
        return Network(SCENES[name]())


@pytest.mark.parametrize("name", SCENES)
def test_each_trial_is_brian2s(name):
    network = network_of(name)
    assert_is_brian2s(simulate(network, 6 * ms, trials=2, jobs=1), network, 6 * ms, trial=1)


def test_a_trial_may_have_its_own_cable():
    network = network_of("branched_cable")
    outcome = simulate(network, 3 * ms, trials=2, values={"Ri": [1, 3] * network["tree"].Ri[:]})
    with plain_brian2():
        network["tree"].Ri = 3 * network["tree"].Ri[:]
    assert_is_brian2s(outcome, network, 3 * ms, trial=1)


@pytest.mark.parametrize("name", ["python_in_the_loop", "clocks_out_of_step", "custom_events"])
def test_trials_have_their_own_values_and_leave_the_network_alone(name):
    network = network_of(name)
    recording = Recording(("cells",), {"sum": Trace("cells", "v", every=7, summed=True)})
    outcome = simulate(network, 30 * ms, 2, values={"cells.v": [[0.9], [0.5]]}, recording=recording)
    assert not network["cells"].v[:].any()
    assert (network.t, network["cells_spikes"].num_spikes) == (0 * ms, 0)
    assert outcome.spikes["cells"] == outcome.spikes["cells_spikes"]
    sums = np.add.reduceat(outcome.traces["cells_v.v"], np.arange(0, 300, 7), axis=1)
    np.testing.assert_allclose(outcome.traces["sum"], sums)
    network["cells"].v = 0.5
    assert_is_brian2s(outcome, network, 30 * ms, trial=1)


@pytest.mark.parametrize("name", ["branched_cable", "clocks_out_of_step", "custom_events", "periodic_input"])
def test_trials_go_on_from_an_outcome(name):
    network = network_of(name)
    whole, later = simulate(network, 6 * ms), simulate(network, 3.5 * ms, after=simulate(network, 2.5 * ms))
    for key, values in whole.state.items():
        assert np.all(later.state[key] == values), key


@pytest.mark.parametrize("mean", [0, 0.02, 3.5, 40, 100_000])
def test_poisson_counts_have_their_distribution(mean):
    with plain_brian2():
        group = NeuronGroup(20_000, "n : integer", name="cells", namespace={"mean": mean})
        group.run_regularly("n = poisson(mean)")
    counts = simulate(Network(group), 0.1 * ms).state["cells.n"][0]
    values, seen = np.unique(counts, return_counts=True)
    assert np.abs(np.cumsum(seen) / len(counts) - stats.poisson(mean).cdf(values)).max() < 0.012


def test_what_python_wrote_is_part_of_the_state():
    with plain_brian2():
        group = NeuronGroup(1, "dv/dt = push / dt : 1\npush : 1", method="euler", name="cells")
        network = Network(group, NetworkOperation(lambda: setattr(group, "push", group.push[0] + 1)))
    later = simulate(network, 0.2 * ms, after=simulate(network, 0.2 * ms))
    assert (later.state["cells.push"], later.state["cells.v"]) == (4, 10)


def test_refusals_name_their_true_cause():
    with pytest.raises(InputError, match=r"Pass Network\(collect\(\)\)"):
        prepare(magic_network)
    with plain_brian2():
        network = Network(NeuronGroup(1, "v : 1"), NetworkOperation(stop))
    with pytest.raises(InputError, match="cannot call stop"):
        simulate(network, 1 * ms)
