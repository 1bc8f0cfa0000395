"""Features beyond those of test_contract.py, where random networks do not reach: as arguments, and at their edges."""

from functools import cache

import numpy as np
import pytest
from brian2 import (
    Network,
    NeuronGroup,
    PopulationRateMonitor,
    SpikeGeneratorGroup,
    SpikeMonitor,
    StateMonitor,
    Synapses,
    TimedArray,
    ms,
    mV,
)
from monitored import assert_is_brian2s
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.backends import Recording, Trace, Trials, prepare, simulate
from gabalab.backends.engine import cpu
from gabalab.backends.settings import plain_brian2
from gabalab.errors import InputError
from gabalab.spikes import Spikes

BACKENDS_TESTED = ("batch", "batch-portable", "cuda-on-host", "cuda")
DT = 0.1 * ms
SIZE = 21


def pacemakers(model="", **options):
    drive = options.pop("drive", "")
    cells = NeuronGroup(
        SIZE,
        f"dv/dt = (1.5 + i / N {drive} - v) / ms : 1\n{model}",
        **{"method": "euler", "threshold": "v > 1", "reset": "v = 0", "dt": DT, "name": "cells"} | options,
    )
    return cells, SpikeMonitor(cells, name="spikes")


def on_every_target(wave=(0, 1, 0.5)):
    """The features that the backend 'cuda' shares, but for random numbers."""
    with plain_brian2():
        tables = {"wave": TimedArray(wave, 2 * ms), "sheet": TimedArray(np.arange(12).reshape(4, 3) / 9, 15 * DT)}
        cells, spikes = pacemakers("gap : 1", drive="+ gap + wave(t) + sheet(t - i * dt, i % 3)", namespace=tables)
        cells[4:9].run_regularly("v += 0.01 * i")
        gaps = Synapses(cells[2:], cells[:17], "gap_post = (v_pre - v_post) / N_incoming : 1 (summed)", dt=DT)
        gaps.connect("(i + j) % 3 > 0")
        kicks = Synapses(cells[5:], cells[1:], on_pre="v += 0.6 * (i - j) / N", dt=DT)
        kicks.connect()
        return Network(cells, spikes, gaps, kicks, PopulationRateMonitor(cells[3:11]))


def test_tables_subgroups_and_sums_are_those_of_brian2(prepare_on):
    network, other = on_every_target(), (2, 0, 1)
    outcome = prepare_on(network, Recording()).run(Trials(2, 80, values={"wave": [(0, 1, 0.5), other]}))
    assert outcome.spikes["spikes"].totals.all()
    assert_is_brian2s(outcome, network, 80 * DT)
    fresh = prepare(on_every_target(other), precision="float64").run(Trials(1, 80))
    assert outcome.spikes["spikes"][1] == fresh.spikes["spikes"] != outcome.spikes["spikes"][0]


def test_table_is_never_read_out_of_bounds(prepare_on):
    with plain_brian2():
        cells = NeuronGroup(5, "x : 1\ny : 1", namespace={"sheet": TimedArray([[1, 2], [3, 4]], ms)}, name="cells")
        cells.x, cells.y = [-1e30, 1e30, 1, -1, 0], [1, 1, 0, 0, 0]
    traces = {"rows": Trace("cells", "sheet(x / y * ms, 1)"), "columns": Trace("cells", "sheet(t, i - 1)")}
    outcome = prepare_on(Network(cells), Recording(traces=traces), "float32").run(Trials(1, 1))
    assert_array_equal(outcome.traces["rows"][0, 0], [2, 4, 4, 2, 2])
    assert_array_equal(outcome.traces["columns"][0, 0], [np.nan, 1, 2, np.nan, np.nan])


def delayed(one=1 * ms, each=None, back=0.3 * ms):
    with plain_brian2():
        cells, spikes = pacemakers()
        dense = Synapses(cells, cells, on_pre="v -= 0.01", delay=one, dt=DT, name="dense")
        dense.connect()
        ring = Synapses(cells, cells, "w : 1", "v += w", on_post="w += 0.01", delay={"post": back}, dt=DT, name="ring")
        ring.connect(j="(i + 1) % N_post")
        ring.delay = np.arange(SIZE) * DT if each is None else each
        return Network(cells, spikes, dense, ring)


@cache
def delaying():
    return prepare(delayed(), precision="float64")


DELAYS = {
    "dense.delay": [0, 0.26, 6.4] * ms,
    "ring.delay": np.random.default_rng(0).random((3, SIZE)) * [[0], [1], [3]] * ms,
    "ring.post.delay": [0, 2, 0.1] * ms,
}


def test_each_trial_has_its_own_delays():
    outcome = delaying().run(Trials(3, 100, values=DELAYS), jobs=1)
    for trial in range(3):
        assert_is_brian2s(outcome, delayed(*(value[trial] for value in DELAYS.values())), 100 * DT, trial)


def test_spikes_stay_in_flight_through_runs_shorter_than_their_delay():
    whole, state = delaying().run(Trials(3, 100, values=DELAYS), jobs=1), {}
    for first in range(0, 100, 10):
        part = delaying().run(Trials(3, 10, first, DELAYS, state), jobs=3)
        assert part.spikes["spikes"] == whole.spikes["spikes"].window(first, first + 10)
        state = part.state
    assert state["cells.in_flight"] == whole.state["cells.in_flight"]
    assert state["cells.in_flight"].totals[2] > SIZE
    assert_array_equal(state["ring.w"], whole.state["ring.w"])


@pytest.mark.parametrize("name", DELAYS)
def test_delays_may_change_only_with_no_spike_in_flight(name):
    early, changed = delaying().run(Trials(3, 50, values=DELAYS)), {**DELAYS, name: DELAYS[name].copy()}
    changed[name][2] += DT
    with pytest.raises(InputError, match="delays from 'cells' differ"):
        delaying().run(Trials(3, 50, 50, changed, early.state))
    discarded = {key: value for key, value in early.state.items() if key != "cells.in_flight"}
    assert delaying().run(Trials(3, 50, 50, changed, discarded)).spikes["spikes"].totals.all()
    silent = delaying().run(Trials(3, 2, values=DELAYS)).state
    whole = delaying().run(Trials(3, 52, values=changed)).spikes["spikes"]
    assert delaying().run(Trials(3, 50, 2, changed, silent)).spikes["spikes"] == whole.window(2, 52)


def test_one_trials_state_may_start_many():
    early, whole = (delaying().run(Trials(1, steps)) for steps in (40, 80))
    late = delaying().run(Trials(2, 40, 40, state=early.state))
    assert late.spikes["spikes"] == whole.spikes["spikes"].window(40, 80)[[0, 0]]


def test_every_spike_of_every_step_arrives():
    with plain_brian2():
        cells = NeuronGroup(32, "arrived : integer", threshold="True", dt=DT, name="cells")
        synapses = Synapses(cells, cells, on_pre="arrived += 1", dt=DT)
        synapses.connect()
        synapses.delay = "(i + j) * dt"
    arrived = simulate(Network(cells, synapses), 200 * DT).state["cells.arrived"][0]
    assert_array_equal(arrived, (200 - np.add.outer(np.arange(32), np.arange(32))).sum(axis=0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": {"dense.delay": -DT}}, "dense.delay must be from 0 to"),
        ({"values": {"ring.delay": 1e12 * ms}}, "ring.delay must be from 0 to"),
        ({"values": {"delay": 1 * mV}}, "delay must be a quantity in units like ms"),
        ({"state": {"cells.in_flight": np.zeros((2, 3))}}, "must be the Spikes from an earlier state"),
        ({"state": {"cells.in_flight": Spikes(np.ones((1, 1), int), np.array([SIZE]), SIZE)}}, "disagree"),
        ({"state": {"cells.in_flight": Spikes(np.ones((1, 1), int), np.array([0]), SIZE)}}, "needs the cells.delays"),
    ],
)
def test_bad_delays_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        delaying().run(Trials(2, 5, **changes))


def test_trials_with_much_state_run_a_few_at_a_time(monkeypatch):
    whole, sizes, launch = delaying().run(Trials(3, 50, values=DELAYS), jobs=1), [], cpu.CpuSimulator.launch
    monkeypatch.setattr(cpu, "BYTES_A_CALL", 1000)
    monkeypatch.setattr(cpu.CpuSimulator, "launch", lambda self, table: sizes.append(len(table)) or launch(self, table))
    assert delaying().run(Trials(3, 50, values=DELAYS), jobs=1).spikes == whole.spikes
    assert sizes == [1, 1, 1]


@pytest.mark.parametrize(
    ("on_pre", "reset", "v", "w"),
    [
        ("v += 1; w = v_post", "", 3, 2),
        ("w += 1; v += twice", "", 6, 3),
        ("v += 1; w = u", "", 3, 4),
        ("w = v", "v += 1; v += u", 39, 12),
        ("w = v", "v = u + 1; other = u", 7, 3),
    ],
)
def test_a_read_after_a_write_is_as_stale_or_fresh_as_in_brian2s_compiled_code(on_pre, reset, v, w):
    with plain_brian2():
        cells = NeuronGroup(1, "v : 1\nother : 1\nu = 2 * v : 1", threshold="True", reset=reset, dt=DT, name="cells")
        synapses = Synapses(cells, cells, "w : 1\ntwice = 2 * w : 1", on_pre, dt=DT, name="synapses")
        synapses.connect()
    state = simulate(Network(cells, synapses), 3 * DT).state
    assert (state["cells.v"], state["synapses.w"]) == (v, w)


def test_event_driven_variables_keep_time_late_in_float32():
    start = 20_000_001
    with plain_brian2():
        feed = SpikeGeneratorGroup(1, [0, 0], (start + np.array([0, 3])) * DT, dt=DT)
        cells = NeuronGroup(1, "v : 1", dt=DT)
        synapses = Synapses(feed, cells, "dx/dt = -x / ms : 1 (event-driven)", "x += 1", dt=DT, name="synapses")
        synapses.connect()
    outcome = prepare(Network(feed, cells, synapses)).run(Trials(1, 5, start))
    assert_allclose(outcome.state["synapses.x"], 1 + np.exp(-0.3), 1e-6)


@pytest.mark.parametrize("gap", [20, 3000])
def test_coupled_event_driven_variables_survive_a_long_silence_in_float32(gap):
    model = "dy/dt = -y / fast : 1 (event-driven)\ndz/dt = y / fast + (0.5 - z) / (200*ms) : 1 (event-driven)"
    with plain_brian2():
        feed, cells = SpikeGeneratorGroup(1, [0, 0], [0, gap] * DT, dt=DT), NeuronGroup(1, "v : 1", dt=DT)
        synapses = Synapses(feed, cells, model, "y += 1", namespace={"fast": ms}, dt=DT, name="synapses")
        synapses.connect()
    z = simulate(Network(feed, cells, synapses), (gap + 1) * DT).state["synapses.z"]
    fast, slow = np.exp(-gap / 10), np.exp(-gap / 2000)
    assert_allclose(z, 0.5 * (1 - slow) + (slow - fast) * 200 / 199, 1e-5)


def test_state_monitor_keeps_its_own_clock():
    with plain_brian2():
        cells = NeuronGroup(3, "now = t / dt + i / 10 : 1", dt=DT)
        network = Network(cells, StateMonitor(cells, "now", [2], dt=4 * DT, name="states"))
    trace = prepare(network).run(Trials(3, [9, 9, 2], [0, 5, 1])).traces["states.now"][..., 0]
    assert_allclose(trace, np.array([[0, 4, 8], [8, 12, np.nan], [np.nan] * 3]) + 0.2, 1e-6)


def test_clock_driven_synapses_see_what_their_source_did_earlier_in_the_step():
    with plain_brian2():
        (cells, _), sinks = pacemakers(), NeuronGroup(2, "s : 1", dt=DT, name="sinks")
        model = "dx/dt = (v_pre - x) / ms : 1 (clock-driven)\ns_post = x : 1 (summed)"
        synapses = Synapses(cells, sinks, model, method="euler", dt=DT, name="synapses")
        synapses.connect()
    network = Network(cells, sinks, synapses)
    assert_is_brian2s(simulate(network, 2 * ms, precision="float64"), network, 2 * ms)


def test_trace_of_synapses():
    recording = Recording(traces={"w": Trace("ring", "w + 0 * v_pre", when="end")})
    outcome = prepare(delayed(), recording).run(Trials(1, 40))
    assert outcome.state["ring.w"].all()
    assert_array_equal(outcome.traces["w"][:, -1], outcome.state["ring.w"])


def test_synapses_may_be_empty():
    with plain_brian2():
        cells, spikes = pacemakers("s : 1")
        model = "dx/dt = -x / ms : 1 (clock-driven)\ns_post = x : 1 (summed)"
        synapses = Synapses(cells, cells, model, "x += 1", delay=ms, method="euler", dt=DT)
        synapses.connect(False)
        network = Network(cells, spikes, synapses, StateMonitor(cells, "v", False))
    assert_is_brian2s(simulate(network, 2 * ms, precision="float64"), network, 2 * ms)


def test_simulate_goes_on_from_where_brian2_stopped():
    with plain_brian2():
        cells, _ = pacemakers(drive="+ sin(t / period)", refractory=4 * DT)
        network = Network(cells)
        network.run(2 * ms, namespace={"period": ms})
        network.add(SpikeMonitor(cells))
    outcome = simulate(
        network, 3 * ms, 2, values={"period": [2, 1] * ms}, namespace={"period": ms}, precision="float64"
    )
    cells.namespace["period"] = ms
    assert_is_brian2s(outcome, network, 3 * ms, trial=1)


def test_spikes_in_brian2s_own_queues_arrive():
    network = delayed()
    with plain_brian2():
        network.run(15 * DT, namespace={})
        network.remove(network["spikes"])
        network.add(SpikeMonitor(network["cells"], name="later"))
    first = simulate(network, 4 * DT)
    assert_is_brian2s(first, network, 4 * DT)
    with plain_brian2():
        network.remove(network["later"])
    assert_is_brian2s(simulate(network, 40 * DT), network, 40 * DT)


def test_millions_of_cells_may_fire_at_once():
    with plain_brian2():
        cells = NeuronGroup(3_000_000, "v : 1", threshold="True", dt=DT)
        network = Network(cells, SpikeMonitor(cells, name="spikes"))
    assert simulate(network, 2 * DT, trials=2, jobs=2).spikes["spikes"].totals.tolist() == [6_000_000] * 2
