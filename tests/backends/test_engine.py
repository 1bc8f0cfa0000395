"""The batch engine's arithmetic, on each of its targets, and the places where Brian2 is easy to get wrong."""

import numpy as np
import pytest
from brian2 import Network, NeuronGroup, SpikeGeneratorGroup, StateMonitor, Synapses, ms, nS, second
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.backends import Recording, Trace, Trials, prepare
from gabalab.backends.engine.functions import FUNCTIONS
from gabalab.backends.engine.lowering import FLUSH_STEPS
from gabalab.backends.settings import plain_brian2
from gabalab.errors import InputError

BACKENDS_TESTED = ("batch", "batch-portable", "cuda-on-host", "cuda")  # "batch" uses AVX-512 where there is any
DT = 0.1 * ms
CELLS = 127  # so that every width of vector is used, down to one lane

UNARY = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "expm1", "exprel", "abs", "sign", "floor", "ceil", "int")
ON_REALS = [
    *(f"{name}(x)" for name in UNARY),
    *(f"{name}(y)" for name in ("sqrt", "log", "log10", "log1p")),
    *(f"arc{name}(x / 4)" for name in ("sin", "cos", "tan")),
    *("clip(x, -1, y)", "clip(x, 0, inf)", "x % y", "x % -y", "x // y", "-x / y", "+y * pi + e"),
    *("x**0", "x**3", "y**-2", "y**x", "x**9", "timestep(y * ms, dt)"),
    *(f"int(x {comparison} 1)" for comparison in ("<", "<=", "==", "!=", ">=", ">")),
    "int(x > 0 and not (y > 1 or n == 2))",
]
ON_INTEGERS = ["n % 3", "n % -3", "n // 3", "n // -3", "n / 4", "abs(n)", "sign(n)", "n**2", "clip(n, -2, 3)", "i / N"]
SHARED = ["exp(gain) * x", "x / gain / y", "(gain % 0.25) * n", "sqrt(gain) + tanh(gain)"]
EXPRESSIONS = ON_REALS + ON_INTEGERS + SHARED


def group(model, size=CELLS, **options):
    with plain_brian2():
        return NeuronGroup(size, model, **{"dt": DT, "name": "cells"} | options)


def traces_of(*expressions):
    return Recording(traces={expression: Trace("cells", expression) for expression in expressions})


@pytest.fixture(scope="module", params=["float32", "float64"])
def precision(request):
    return request.param


@pytest.fixture(scope="module")
def worked_out():
    """A network, and what Brian2 makes of each expression in it."""
    cells = group("x : 1\ny : 1\nn : integer\nresult : 1", namespace={"gain": 0.625})
    place, results = np.arange(CELLS), {}
    with plain_brian2():
        cells.x, cells.y, cells.n = (place - 63) / 16, (place * 37 % CELLS + 1) / 32, place % 19 - 9  # exact in binary
        for expression in EXPRESSIONS:
            cells.result = expression
            results[expression] = cells.result[:].copy()
    return Network(cells), results


def test_functions_and_operators_are_those_of_brian2(prepare_on, precision, worked_out):
    assert all(any(f"{name}(" in expression for expression in EXPRESSIONS) for name in FUNCTIONS)
    network, results = worked_out
    traces = prepare_on(network, traces_of(*EXPRESSIONS), precision).run(Trials(1, 1)).traces
    for expression, expected in results.items():
        assert_allclose(traces[expression][0, 0], expected, 16 * np.finfo(precision).eps, err_msg=expression)


@pytest.fixture(scope="module")
def exp(prepare_on, precision):
    simulator = prepare_on(Network(group("x : 1")), traces_of("exp(x)"), precision)

    def of(x):
        rows = np.resize(x, (-(-len(x) // CELLS), CELLS))
        return np.ravel(simulator.run(Trials(len(rows), 1, values={"x": rows})).traces["exp(x)"])[: len(x)]

    return of


def test_exp_is_accurate_over_its_whole_range(exp, precision):
    info = np.finfo(precision)
    small = np.geomspace(info.eps / 100, 1, 2000)
    whole = np.linspace(np.log(info.tiny) + 0.01, np.log(info.max) - 0.35, 40_000)
    x = np.concatenate([-small, small, whole]).astype(precision)
    error = np.abs(exp(x) / np.exp(x.astype(np.longdouble)) - 1)
    # The argument is rounded once, in the change to base 2, and that error grows with it.
    assert (error / (info.eps * (3 + np.abs(x)))).max() < 1


def test_exp_is_exact_at_zero_and_saturates(exp, precision):
    info = np.finfo(precision)
    beyond = np.geomspace(-np.log(info.smallest_subnormal) + 2, info.max / 2, CELLS)
    assert_array_equal(exp(np.zeros(CELLS)), 1)
    assert_array_equal(exp(-beyond), 0)
    assert_array_equal(exp(beyond), np.inf)
    below_normal = exp(np.linspace(np.log(info.smallest_subnormal) - 2, np.log(info.tiny) - 0.01, CELLS))
    assert ((below_normal >= 0) & (below_normal < info.tiny)).all()


def test_exp_of_what_is_not_finite(prepare_on, precision):
    simulator = prepare_on(Network(group("x : 1\ny : 1")), traces_of("exp(x / y)"), precision)
    outcome = simulator.run(Trials(3, 1, values={"x": [[-1], [0], [1]]}))
    assert_array_equal(outcome.traces["exp(x / y)"][:, 0], np.repeat([[0], [np.nan], [np.inf]], CELLS, axis=1))


def test_log_and_expm1_are_accurate_over_their_whole_range(prepare_on, precision):
    info = np.finfo(precision)
    simulator = prepare_on(Network(group("x : 1\ny : 1")), traces_of("log(x / y)", "expm1(x / y)"), precision)
    wide, small = np.geomspace(info.tiny, info.max / 2, 20 * CELLS), np.geomspace(info.eps / 100, 5, 20 * CELLS)
    x = np.concatenate([wide, 1 + small, 1 - small / 6, small, -small]).astype(precision).reshape(-1, CELLS)
    traces = simulator.run(Trials(len(x), 1, values={"x": x, "y": 1})).traces
    assert_allclose(traces["log(x / y)"][:80, 0], np.log(x[:80].astype(float)), 4 * info.eps)
    assert_allclose(traces["expm1(x / y)"][60:, 0], np.expm1(x[60:].astype(float)), 12 * info.eps)
    edges = simulator.run(Trials(4, 1, values={"x": [[0], [-1], [0], [1]], "y": [[1], [0], [0], [0]]})).traces
    assert_array_equal(edges["log(x / y)"][:, 0, 0], [-np.inf, np.nan, np.nan, np.inf])
    assert_array_equal(edges["expm1(x / y)"][:, 0, 0], [0, -1, np.nan, np.inf])


def test_decay_reaches_zero_without_turning_denormal(prepare_on, precision):
    tiny = np.finfo(precision).tiny
    cells = group("dg/dt = -g / (0.5*ms) : 1", method="exact")
    start = np.geomspace(1e9, 1e30, CELLS) * tiny * (-1) ** np.arange(CELLS)
    outcome = prepare_on(Network(cells), traces_of("g"), precision).run(Trials(1, 6 * FLUSH_STEPS, state={"g": start}))
    g = np.abs(outcome.traces["g"][0])
    assert not ((g > 0) & (g < tiny)).any()
    assert not g[-1].any()
    exact = np.abs(start) * np.exp(-0.2 * np.arange(len(g)))[:, None]
    assert_allclose(g[exact > 1e9 * tiny], exact[exact > 1e9 * tiny], 1e-4)


def test_times_round_as_in_brian2(prepare_on, precision):
    # A fused multiply-add would leave the rounding error of t where this is zero.
    expression = "int(t - onset == 0*ms)"
    onsets = np.arange(50) * float(DT) * second
    simulator = prepare_on(Network(group("x : 1", 1)), traces_of(expression), precision, {"onset": 0 * ms})
    assert_array_equal(simulator.run(Trials(50, 50, values={"onset": onsets})).traces[expression][..., 0], np.eye(50))


@pytest.mark.parametrize("period", [0.3, 0.27, 0.34, 0.39995, 0.05, 0])
def test_refractory_period_freezes_the_updates_that_brian2_does(prepare_on, period):
    # While it is refractory, exponential Euler computes 0/0.
    model = "dv/dt = (2 - v) / (0.3*ms) : 1 (unless refractory)"
    cells = group(model, 1, threshold="v > 1", reset="v = 0", refractory="t_ref", method="exponential_euler")
    namespace, network = {"t_ref": period * ms}, Network(cells)
    trace = prepare_on(network, traces_of("v"), "float32", namespace).run(Trials(1, 20)).traces["v"][0, :, 0]
    with plain_brian2():
        network.add(monitor := StateMonitor(cells, "v", record=True, dt=DT))
        network.run(20 * DT, namespace=namespace)
    assert_allclose(trace, monitor.v[0], 1e-5)


def fed(times):
    with plain_brian2():
        feed, cells = SpikeGeneratorGroup(1, [0] * len(times), times, dt=DT, name="feed"), group("v : 1", 2)
        synapses = Synapses(feed, cells, "w : 1", on_pre="v += w", dt=DT, name="synapses")
        synapses.connect()
    return Network(feed, cells, synapses)


def test_spike_times_off_the_grid_fall_in_the_steps_that_brian2_gives_them():
    network, recording = fed([0.09, 0.19999, 0.3, 0.71, 2.3] * ms), Recording(("feed",))
    assert_array_equal(prepare(network, recording).run(Trials(1, 30)).spikes["feed"].steps, [0, 2, 3, 7, 23])


def test_two_spikes_of_a_channel_in_one_step_are_refused():
    with pytest.raises(InputError, match="more than once during a time step"):
        prepare(fed([0.11, 0.19] * ms), Recording()).run(Trials(1, 5))


def test_synaptic_values_of_the_wrong_size_are_refused():
    with pytest.raises(InputError, match=r"synapses.w must broadcast to shape \(1, 2\)"):
        prepare(fed([0] * ms), Recording()).run(Trials(1, 5, values={"w": np.ones(3)}))


def test_integers_and_step_counts_have_64_bits(prepare_on, precision):
    cells = group("n : integer\nsquare : integer", dtype={"n": np.int64, "square": np.int64})
    cells.n = 2**40 + np.arange(CELLS)
    cells.run_regularly("n += 1\nsquare = timestep(t, dt) * t_in_timesteps + i * 3000000000 + timestep(i * second, dt)")
    state = prepare_on(Network(cells), Recording(), precision).run(Trials(1, 3, first_step=10**6)).state
    assert_array_equal(state["cells.n"][0], 2**40 + np.arange(CELLS) + 3)
    assert_allclose(state["cells.square"][0] - (10**6 + 2) ** 2, np.arange(CELLS) * 3_000_010_000, rtol=0, atol=1)


@pytest.mark.parametrize("dtype", [float, np.int32])
def test_remainders_and_whole_quotients_are_numpys(prepare_on, dtype):
    numbers = (
        [1, -1, 0.3, -0.3, 0.1, -0.1, 0, 7, 1e17, 1e-9, 0.7] if dtype is float else [7, -7, 3, -3, 0, -1, -(2**31)]
    )
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(numbers, dtype)] * 2))
    kind = "1" if dtype is float else "integer"
    cells = group(f"x : {kind}\ny : {kind}", len(x))
    cells.x, cells.y = x, y
    traces = prepare_on(Network(cells), traces_of("x % y", "x // y", "1 % x")).run(Trials(1, 1)).traces
    with np.errstate(all="ignore"):
        for expression, expected in {"x % y": x % y, "x // y": x // y, "1 % x": 1 % x}.items():
            assert_allclose(traces[expression][0, 0], expected, rtol=2e-16 * ("//" in expression), err_msg=expression)


def test_powers_of_a_ratio_of_small_quantities_stay_in_the_range_of_float32():
    cells = group("g : siemens\nm = g / q : 1", namespace={"q": 1 * nS})
    cells.g = 2 * nS
    powers = {"m*m*m*m*m*m": 64, "m**6": 64, "1/m/m/m/m/m/m": 1 / 64, "g/q*g/q*g/q*g/q*g/q*g/q": 64}
    traces = prepare(Network(cells), traces_of(*powers), precision="float32").run(Trials(1, 1)).traces
    for expression, expected in powers.items():
        assert_allclose(traces[expression], expected, rtol=1e-5)


def test_sine_and_cosine_are_accurate_at_any_angle(prepare_on, precision):
    quarters = np.arange(-4 * CELLS, 4 * CELLS) * np.pi / 2
    edge = 2.0**19 + np.arange(-CELLS, CELLS)
    x = np.concatenate([quarters, edge, np.geomspace(1e-30, 1e30, 20 * CELLS)]).astype(precision).reshape(-1, CELLS)
    simulator = prepare_on(Network(group("x : 1")), traces_of("sin(x)", "cos(x)"), precision)
    traces = simulator.run(Trials(len(x), 1, values={"x": x})).traces
    for function in (np.sin, np.cos):
        assert_allclose(traces[f"{function.__name__}(x)"][:, 0], function(x.astype(float)), 4 * np.finfo(precision).eps)


def test_a_root_of_an_exponential_does_not_overflow(prepare_on, precision):
    simulator = prepare_on(Network(group("x : 1")), traces_of("exp(x)**(1 / 18)"), precision)
    x = np.linspace(-900, 900, CELLS).astype(precision)
    trace = simulator.run(Trials(1, 1, values={"x": x})).traces["exp(x)**(1 / 18)"]
    assert_allclose(trace[0, 0], np.exp(x.astype(float) / 18), 100 * np.finfo(precision).eps)
