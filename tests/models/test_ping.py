"""The model against closed forms, and against its definition written out step by step."""

from dataclasses import replace

import numpy as np
import pytest
from brian2 import Hz, SpikeMonitor, StateMonitor, ms, mV, nF, uS
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.backends import Recording, Trace, Trials
from gabalab.backends.settings import plain_brian2
from gabalab.errors import InputError
from gabalab.models import LOOP_OFF, PING, Cell, PingNetwork, encode, register
from gabalab.models.readout import credit, voltage_trace
from gabalab.models.simulation import simulator_for

DT = 0.1  # ms
CELLS = {"exc": (1.0, 0.05, 12), "inh": (0.5, 0.1, 6)}  # C in nF, g_L in uS, refractory steps
TRACES = {"exc": Trace("exc", "v"), "inh": Trace("inh", "v"), "voltage": voltage_trace(1)}
RECORDING = Recording(("exc", "inh", "out"), TRACES)


@pytest.fixture(scope="module")
def simulator(mini_network):
    return simulator_for(mini_network, RECORDING, precision="float64")


@pytest.fixture(scope="module")
def inputs(mini_images):
    return encode(mini_images.pixels[:1], 60 * Hz, 60 * ms, DT * ms)


def raster(spikes):
    fired = np.zeros((spikes.counts.shape[1], spikes.size), bool)
    fired[spikes.steps, spikes.cells] = True
    return fired


def clamp(simulator, group, g_e, g_i=0.0, steps=600):
    """Uncoupled cells under conductances, in uS, that do not decay."""
    values = {**LOOP_OFF, "tau_ampa": 1e14 * ms, "tau_gaba": 1e14 * ms}
    state = {f"{group}.g_e": g_e * uS, f"{group}.g_i": g_i * uS}
    outcome = simulator.run(Trials(1, steps, values=values, state=state), 1)
    return outcome.traces[group][0, :, 0] / mV, np.flatnonzero(raster(outcome.spikes[group])[:, 0])


def step_by_step(weights, shown, tau_gaba=6.0):
    """Who fires in each step, in ms, mV, nF and uS."""
    size = {"exc": weights["w_ei"].shape[0], "inh": weights["w_ei"].shape[1]}
    v = {group: np.full(n, -65.0) for group, n in size.items()}
    g_e, g_i = dict.fromkeys(size, 0.0), dict.fromkeys(size, 0.0)
    last = {group: np.full(n, -1000) for group, n in size.items()}
    fired = {group: [np.zeros(n, bool)] for group, n in size.items()}
    for step, channels in enumerate(shown):
        g_e["exc"] = g_e["exc"] * np.exp(-DT / 2) + channels @ weights["w_in"]
        g_e["inh"] = g_e["inh"] * np.exp(-DT / 2) + fired["exc"][-1] @ weights["w_ei"].astype(float)
        g_i["exc"] = g_i["exc"] * np.exp(-DT / tau_gaba) + fired["inh"][-1] @ weights["w_ie"].astype(float)
        for group, (C, g_L, refractory) in CELLS.items():
            total = g_L + g_e[group] + g_i[group]
            goal = (g_L * -65 + g_e[group] * 0 + g_i[group] * -80) / total
            moved = goal + (v[group] - goal) * np.exp(-DT * total / C)
            v[group] = np.where(step - last[group] >= refractory, moved, v[group])
            spikes = v[group] >= -50
            v[group][spikes], last[group][spikes] = -65, step
            fired[group].append(spikes)
    return {group: np.array(steps[1:]) for group, steps in fired.items()}


@pytest.mark.parametrize("group", CELLS)
def test_subthreshold_voltage_relaxes_exponentially(simulator, group):
    C, g_L, _ = CELLS[group]
    voltage, spikes = clamp(simulator, group, g_e=0.02, g_i=0.03)
    total = g_L + 0.02 + 0.03
    goal = (g_L * -65 + 0.03 * -80) / total
    assert not len(spikes)
    assert_allclose(voltage, goal + (-65 - goal) * np.exp(-np.arange(600) * DT * total / C), rtol=1e-9)


@pytest.mark.parametrize("g_e", [0.05, 0.11, 0.4])
@pytest.mark.parametrize("group", CELLS)
def test_firing_period_is_the_charging_time_and_the_refractory_period(simulator, group, g_e):
    C, g_L, refractory = CELLS[group]
    goal = g_L * -65 / (g_L + g_e)
    charging = C / (g_L + g_e) * np.log((goal + 65) / (goal + 50))
    _, spikes = clamp(simulator, group, g_e)
    assert spikes[0] == int(charging / DT)
    # The refractory period starts with the step of the spike.
    assert set(np.diff(spikes)) == {refractory + int(charging / DT)}


@pytest.mark.parametrize("group", CELLS)
def test_no_drive_makes_a_cell_fire_within_its_refractory_period(simulator, group):
    voltage, spikes = clamp(simulator, group, g_e=1000.0)
    assert_array_equal(spikes, np.arange(0, 600, CELLS[group][2]))
    assert_allclose(voltage, -65)


@pytest.mark.parametrize("tau_gaba", [3.0, 6.0, 30.0])
def test_network_fires_as_its_definition_says(simulator, mini_network, inputs, tau_gaba):
    outcome = simulator.run(Trials(1, 600, values={"tau_gaba": tau_gaba * ms}, inputs={"input": inputs}), 1)
    for group, fired in step_by_step(mini_network.weights, raster(inputs), tau_gaba).items():
        assert fired.sum() > 20
        assert_array_equal(raster(outcome.spikes[group]), fired)


def test_loop_off_is_the_network_without_its_recurrent_weights(simulator, mini_network, inputs):
    outcome = simulator.run(Trials(1, 600, values=LOOP_OFF, inputs={"input": inputs}), 1)
    cut = {name: w * (name == "w_in") for name, w in mini_network.weights.items()}
    assert_array_equal(raster(outcome.spikes["exc"]), step_by_step(cut, raster(inputs))["exc"])
    assert outcome.spikes["inh"].totals == 0


def test_voltage_readout_integrates_the_spikes_of_the_step_before(simulator, mini_network, inputs):
    outcome = simulator.run(Trials(1, 600, inputs={"input": inputs}), 1)
    beta, v, before, expected = np.exp(-DT / 2), 0.0, np.zeros(64), []
    for spikes in raster(outcome.spikes["exc"]):
        v = beta * v + (1 - beta) / DT * before @ mini_network.weights["w_out"]
        expected.append(v)
        before = spikes
    assert np.max(expected) > 1  # so a reset would show
    assert_allclose(outcome.traces["voltage"][0], expected, rtol=1e-9)


@pytest.mark.parametrize("gain", [1, 20])
def test_spiking_readout_subtracts_its_threshold_and_has_no_refractory_period(simulator, mini_network, inputs, gain):
    weights = gain * mini_network.weights["w_out"]
    outcome = simulator.run(Trials(1, 600, values={"w_out.w_syn": weights.ravel()}, inputs={"input": inputs}), 1)
    beta, v, expected = np.exp(-DT / 2), 0.0, []
    for spikes in raster(outcome.spikes["exc"]):
        v = beta * v + (1 - beta) / DT * spikes @ weights
        expected.append(v >= 1)
        v -= expected[-1]
    assert np.any(expected)
    assert gain == 1 or np.any(np.logical_and(expected[1:], expected[:-1]))
    assert_array_equal(raster(outcome.spikes["out"]), expected)


def test_a_tie_among_k_classes_earns_one_kth():
    evidence = np.array([[3, 1, 2], [3, 1, 2], [2, 2, 1], [2, 2, 1], [0, 0, 0]])
    assert_allclose(credit(evidence, np.array([0, 2, 1, 2, 1])), [1, 0, 1 / 2, 0, 1 / 3])


def test_plain_brian2_network_runs_on_its_own(simulator, mini_network, inputs):
    with plain_brian2():
        network = mini_network.to_brian2()
        network["input"].set_spikes(inputs.cells, inputs.steps * DT * ms)
        monitors = {group: SpikeMonitor(network[group]) for group in ("exc", "inh", "out")}
        voltage = StateMonitor(network["out"], "v", record=True)
        network.add(voltage, *monitors.values())
        network.run(60 * ms, namespace={})
    outcome = simulator.run(Trials(1, 600, inputs={"input": inputs}), 1)
    for group, monitor in monitors.items():
        assert monitor.num_spikes
        assert_array_equal(monitor.i[:], outcome.spikes[group].cells)
        assert_allclose(monitor.t / ms, outcome.spikes[group].steps * DT)
    assert_allclose(voltage.v.T, outcome.traces["voltage"][0], rtol=1e-9)


def test_random_weights_follow_the_published_distributions():
    network = PingNetwork.random(0)
    assert network.sizes == {"input": 784, "exc": 1024, "inh": 256, "out": 10}
    w_in = network.weights["w_in"]
    assert np.mean(w_in == 0) == pytest.approx(0.95, abs=0.002)
    scaled = {0.9: w_in[w_in > 0] * 0.05 * 784, 1: network.weights["w_ei"] * 1024, 2: network.weights["w_ie"] * 256}
    for mean, weights in scaled.items():
        assert_allclose([weights.mean(), weights.std()], [mean, mean / 10], rtol=0.02)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tau_gaba": 6 * mV}, "tau_gaba must be a quantity in units like ms"),
        ({"tau_gaba": 6}, "no unit"),
        ({"tau_gaba": -6 * ms}, "must be positive"),
        ({"exc.C": 0 * nF}, "must be positive"),
        ({"gain_ie": -1}, "must be non-negative"),
        ({"V_th": np.nan * mV}, "must be finite"),
        ({"tau_gaba": [3, 6] * ms}, "one value"),
        ({"exc.t_ref": 1.25 * ms}, "whole number of 0.1 ms steps"),
        ({"tau_GABA": 6 * ms}, "Unknown parameter 'tau_GABA'.*tau_gaba"),
    ],
)
def test_bad_parameters_are_named(mini_network, changes, cause):
    with pytest.raises(InputError, match=cause):
        mini_network.with_parameters(changes)


@pytest.mark.parametrize(
    ("w_ei", "cause"), [(-np.ones((64, 64)), "non-negative"), (np.ones((63, 64)), "shape"), (np.ones(64), "matrices")]
)
def test_bad_weights_are_named(mini_network, w_ei, cause):
    with pytest.raises(InputError, match=cause):
        replace(mini_network, weights={**mini_network.weights, "w_ei": w_ei})


def test_a_registered_name_keeps_its_equations():
    with pytest.raises(InputError, match="already registered"):
        register(replace(PING, exc=Cell(reset="v = E_i")))


def test_another_model_brings_its_parameters_except_where_the_network_had_its_own(mini_network):
    changes = {"E_e": 5 * mV, "tau_out": 4 * ms, "extra": 1.0}
    model = replace(mini_network.model, name="other", parameters={**mini_network.model.parameters, **changes})
    moved = mini_network.with_parameters({"tau_out": 3 * ms}).with_model(model)
    assert [moved.parameters[name] for name in changes] == [5 * mV, 3 * ms, 1]
    assert moved.weights_hash == mini_network.weights_hash
    assert "extra" not in moved.with_parameters({"extra": 2.0}).with_model(mini_network.model).parameters
