import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from brian2 import Hz, ms
from hypothesis import given, settings
from hypothesis import strategies as st

from gabalab.errors import InputError
from gabalab.models import encode
from gabalab.protocols import Stream, evaluate
from gabalab.protocols.stream import live
from gabalab.protocols.stream.reading import Reading, end_to_end


def assert_same(one, other):
    for name, values in vars(one).items():
        np.testing.assert_array_equal(values, getattr(other, name), name)


def test_logits_follow_the_recurrence_of_the_source(mini_network, mini_images):
    """Equations 2, 3 and 7, step by step, from the E spikes."""
    stream = Stream(mini_network, precision="float64")
    steps, rates = np.array([300, 150, 420]), [25, 100, 50] * Hz
    inputs = live.stream_spikes(mini_images.pixels[:3], steps, rates, mini_network.dt, seed=0)
    exc = stream.feed(inputs).spikes["exc"]
    s = np.zeros((steps.sum(), exc.size))
    s[exc.steps, exc.cells] = 1
    beta, v = np.exp(-0.1 / 2), np.zeros((steps.sum(), 4))
    for t in range(1, len(v)):
        v[t] = beta * v[t - 1] + (1 - beta) / 0.1 * s[t - 1] @ mini_network.weights["w_out"]
    expected = np.array([v[end - w : end].mean(axis=0) for end, w in zip(np.cumsum(steps), steps, strict=True)])

    reading = Stream(mini_network, precision="float64").show(mini_images.pixels[:3], steps * 0.1 * ms, rates)
    assert reading.e_spikes.min() > 0
    np.testing.assert_allclose(reading.logits, expected, rtol=1e-9)
    np.testing.assert_array_equal(reading.predicted, expected.argmax(axis=1))
    np.testing.assert_allclose(reading.probabilities, np.exp(expected) / np.exp(expected).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(stream.logits(50 * ms), v[-500:].mean(axis=0), rtol=1e-9)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0.1, 7.3, 20, 50]), min_size=8, max_size=8), st.sets(st.integers(1, 7)))
def test_digits_in_pieces_give_exactly_what_the_whole_gives(mini_network, mini_images, durations, cuts):
    pixels, durations, rates = mini_images.pixels[:8], durations * ms, [25, 200, 0, 50, 50, 5, 100, 25] * Hz
    whole, cut = Stream(mini_network), Stream(mini_network)
    parts = [cut.show(pixels[part], durations[part], rates[part]) for part in np.split(np.arange(8), sorted(cuts))]
    assert_same(Reading.concatenate(parts), whole.show(pixels, durations, rates))
    np.testing.assert_array_equal(cut.logits(durations.sum()), whole.logits(durations.sum()))


@settings(max_examples=15)
@given(st.sets(st.integers(1, 999), max_size=6))
def test_spikes_cut_at_any_step_give_exactly_what_the_whole_gives(mini_network, mini_images, cuts):
    inputs = end_to_end(encode(mini_images.pixels[:2], 100 * Hz, 50 * ms, mini_network.dt))
    whole, stream, edges = Stream(mini_network).feed(inputs), Stream(mini_network), [0, *sorted(cuts), 1000]
    for start, stop in pairwise(edges):
        piece = stream.feed(inputs.window(start, stop))
        assert all(piece.spikes[group] == whole.spikes[group].window(start, stop) for group in ("exc", "inh"))
        np.testing.assert_array_equal(piece.traces["voltage"], whole.traces["voltage"][:, start:stop])


def test_changing_an_outcome_leaves_the_stream_alone(mini_network, mini_images):
    inputs = encode(mini_images.pixels[:1], 100 * Hz, 20 * ms, mini_network.dt)
    stream, untouched = Stream(mini_network), Stream(mini_network)
    outcome, _ = stream.feed(inputs), untouched.feed(inputs)
    for values in (*outcome.state.values(), outcome.traces["voltage"]):
        np.asarray(values)[...] = 0
    assert_same(stream.show(mini_images.pixels[1], 20 * ms), untouched.show(mini_images.pixels[1], 20 * ms))
    np.testing.assert_array_equal(stream.logits(40 * ms), untouched.logits(40 * ms))


def test_a_long_call_is_cut_without_a_trace(mini_network, mini_images, monkeypatch):
    whole = Stream(mini_network).show(mini_images.pixels, 30 * ms)
    monkeypatch.setattr(live, "RUN_STEPS", 700)
    assert_same(Stream(mini_network).show(mini_images.pixels, 30 * ms), whole)


def test_a_repeated_image_gets_new_spikes(mini_network, mini_images):
    assert len(set(Stream(mini_network).show(mini_images.pixels[[0] * 6]).input_spikes)) > 1


def test_float32_is_as_right_after_ten_thousand_digits_as_at_the_start(mini_network, mini_images):
    early, late = Stream(mini_network), Stream(mini_network)
    late.steps = 10_000 * 2000
    assert_same(late.show(mini_images.pixels), early.show(mini_images.pixels))


def test_memory_does_not_grow_with_the_stream(mini_network, mini_images):
    stream, peaks = Stream(mini_network), []
    stream.show(mini_images.pixels[0])
    tracemalloc.start()
    for _ in range(20):
        stream.show(mini_images.pixels)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[-1] < 1.1 * peaks[3]


def test_no_input_scores_chance_even_after_a_digit(mini_network, mini_images):
    pixels = mini_images.pixels[[0, 0, 0, 0]].copy()
    pixels[1] = 0
    reading = Stream(mini_network).show(pixels, 50 * ms, [200, 200, 200, 0] * Hz)
    assert reading.logits[1].argmax() == 0  # what the digit before left behind
    assert reading.silent.tolist() == [False, True, False, True]
    assert reading.predicted.tolist() == [0, -1, 0, -1]
    assert reading.credit([0, 0, 0, 0]).tolist() == [1, 0.25, 1, 0.25]
    assert reading.probabilities[1].tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda stream, x: stream.show(x, [10, 10.05] * ms), "whole number of 0.1 ms steps"),
        (lambda stream, x: stream.show(x, [10, 10, 10] * ms), "one for each of the 2 images"),
        (lambda stream, x: stream.show(x, 10), "units like ms"),
        (lambda stream, x: stream.show(x, 11_000 * ms), "at most 10000 ms"),
        (lambda stream, x: stream.show(x, 6000 * ms, [25, 20_000] * Hz), "one spike a step"),
        (lambda stream, x: stream.show(x[:, :5]), "images of 64 pixels"),
        (lambda stream, x: stream.show(x * 1.0), "from 0 to 1"),
        (lambda stream, x: stream.logits(30 * ms), "as long as the stream so far, 20 ms"),
        (lambda stream, x: stream.feed(encode(x, 25 * Hz, 1 * ms, 0.1 * ms)), "one trial"),
    ],
)
def test_bad_input_is_named_and_leaves_the_stream_as_it_was(mini_network, mini_images, call, message):
    pixels, refused, untouched = mini_images.pixels[:2], Stream(mini_network), Stream(mini_network)
    for stream in (refused, untouched):
        stream.show(pixels, 10 * ms)
    with pytest.raises(InputError, match=message):
        call(refused, pixels)
    assert_same(refused.show(pixels), untouched.show(pixels))


def test_a_model_that_diverges_gives_an_error_and_no_reading(mini_network, mini_images):
    network = replace(mini_network, model=replace(mini_network.model, method="euler"))
    assert evaluate(network, images=mini_images[:4]).e_rate[0] > 0
    unstable = network.with_parameters({"gain_ie": 30})
    for run in (lambda: evaluate(unstable, images=mini_images[:4]), lambda: Stream(unstable).show(mini_images.pixels)):
        with pytest.raises(InputError, match=r"diverged: exc\.v decays too fast"):
            run()
