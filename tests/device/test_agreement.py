"""After any series of runs, a network and its monitors are as Brian2 would have left them."""

import numpy as np
import pytest
from brian2 import (
    Network,
    NetworkOperation,
    NeuronGroup,
    SpikeGeneratorGroup,
    StateMonitor,
    TimedArray,
    defaultclock,
    euler,
    ms,
    rk4,
    set_device,
)
from monitored import assert_close
from random_networks import DT, STEPS, draw_network
from scenes import SCENES, cells, joined

from gabalab.backends.live import session


def contents(network):
    found = {"t": network.t}
    for item in network.sorted_objects:
        if hasattr(item, "get_states") and "queue" not in vars(item) and item in network.objects:
            found |= {f"{item.name}.{name}": np.asarray(value) for name, value in item.get_states().items()}
    return found


def assert_as_brian2(story):
    """`story` builds a network, runs it and returns it."""
    ours = contents(story())
    set_device("runtime")
    defaultclock.dt = 0.1 * ms
    theirs = contents(story())
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        assert np.shape(ours[name]) == np.shape(values), name
        assert_close(ours[name], values, name)


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(session, "CHUNK_BYTES", 3000)


@pytest.mark.parametrize("name", SCENES)
def test_each_feature(name, short_chunks):
    def story():
        network = Network(SCENES[name]())
        for duration in (2.15, 0, 0.05, 1.3, 2.5):  # off the grid, and shorter than a delay
            network.run(duration * ms, namespace={})
        return network

    assert_as_brian2(story)


@pytest.mark.parametrize("seed", [pytest.param(k, marks=[pytest.mark.slow] * (k >= 4)) for k in range(60)])
def test_random_network(seed):
    def story():
        network = draw_network(seed)
        for steps in (STEPS // 3, STEPS // 2):
            network.run(steps * DT, namespace={})
        return network

    ours = story()
    set_device("runtime")
    for one, other in zip(ours.sorted_objects, story().sorted_objects, strict=True):
        if hasattr(one, "get_states") and "queue" not in vars(one):
            for name, values in other.get_states().items():
                assert_close(one.get_states()[name], values, name)


def change_delays(network):
    network["synapses"].pre.delay = "(2 * i % 7) * dt"


def drop_delays(network):
    network["synapses"].pre.delay = 0 * ms


def change_step(network):
    defaultclock.dt = 0.05 * ms


def rewire(network):
    network["synapses"].connect(i=[0, 3], j=[0, 3])


def rest_a_pathway(network):
    network["synapses"].pre.active = False
    network.run(1 * ms, namespace={})
    network["synapses"].pre.active = True


def go_back(network):
    network.store()
    network.run(1.7 * ms, namespace={})
    network.restore()


def visit_brian2(network):
    set_device("runtime")
    network.run(0.5 * ms, namespace={})
    set_device(visit_brian2.home)


@pytest.mark.parametrize(
    "change", [change_delays, drop_delays, change_step, rewire, rest_a_pathway, go_back, visit_brian2]
)
def test_spikes_in_flight_survive_a_change(change):
    homes = iter(["gabalab", "runtime"])

    def story():
        visit_brian2.home = next(homes)
        network = Network(SCENES["delays_and_plasticity"]())
        # Brian2's NumPy code loses a write where one synapse is reached twice in a step, so none is plastic here.
        network["synapses"].w, network["synapses"].post.active = 1, False
        network["synapses"].pre.code, network["synapses"].event_driven = "v += 0.01 * w", None
        for _ in range(2):
            network.run(1 * ms, namespace={})
        change(network)
        for _ in range(3):
            network.run(0.7 * ms, namespace={})
        return network

    assert_as_brian2(story)


def test_constants_tables_inputs_and_code_may_change_between_runs():
    def story():
        group, *monitors = cells("scaled = gain * v : 1", drive="gain * table(t)")
        feed, watch = SpikeGeneratorGroup(2, [], [] * ms, name="feed"), StateMonitor(group, "scaled", 0, name="m")
        network = Network(group, monitors, feed, watch, joined(feed, group, on_pre="v += 0.2"))
        for k in range(5):
            feed.set_spikes([1, 0][: k % 3], network.t + [0.1, 0.5][: k % 3] * ms)
            if k == 3:
                group.event_codes["spike"] = "v = -0.5"
            network.run(1 * ms, namespace={"gain": k / 2, "table": TimedArray(np.arange(k + 2) / 9, 0.5 * ms)})
            watch.record_single_timestep()
        return network

    assert_as_brian2(story)


def test_whole_numbers_in_a_namespace_stay_whole():
    def story():
        group = NeuronGroup(3, "x : integer\ny : 1", dtype={"x": np.int64}, name="cells")
        group.x = [1, 2, 3]
        group.run_regularly("x = (a * x + c) % m\ny += gain")
        network = Network(group)
        for gain in (1, 0.5, 2):
            network.run(1 * ms, namespace={"a": 1103515245, "c": 12345, "m": 2**31, "gain": gain})
        return network

    assert_as_brian2(story)


def test_another_method_takes_effect():
    def story():
        network = Network(cells(method=rk4))
        network.run(1 * ms, namespace={})
        network["cells"].state_updater.method_choice = euler
        network.run(1 * ms, namespace={})
        return network

    assert_as_brian2(story)


@pytest.mark.parametrize("when", ["start", "end"])
def test_python_may_prepare_new_input_and_store_within_a_run(when):
    def story():
        group, *monitors = cells()
        feed = SpikeGeneratorGroup(2, [0], [0.1] * ms, name="feed")

        def act(t):
            feed.set_spikes([1, 0], t + [0.2, 0.4] * ms)
            feed.before_run({})
            network.store()

        synapses = joined(feed, group, on_pre="v += 0.2", delay=0.7 * ms)
        network = Network(group, monitors, feed, synapses, NetworkOperation(act, dt=1 * ms, when=when, name="op"))
        network.run(3.5 * ms, namespace={})
        network.restore()
        network.run(1.5 * ms, namespace={})
        return network

    assert_as_brian2(story)


def test_a_cells_own_constant_may_change_between_runs():
    def story():
        network = Network(SCENES["time_constants_of_each_cell"]())
        for factor in (1, 3):
            network["cells"].tau = f"{factor} * (1 + i) * ms"
            network.run(2 * ms, namespace={})
        return network

    assert_as_brian2(story)
