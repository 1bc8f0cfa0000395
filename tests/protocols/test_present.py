"""One image, its raster and its traces."""

import numpy as np
import pytest
from brian2 import Hz, ms, mV
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gabalab
from gabalab.errors import InputError


@pytest.fixture(scope="module")
def outcome(mini_network, mini_images):
    return gabalab.present(mini_network, mini_images[:6], record=["exc.v", "exc.g_i * (E_i - v)"], every=5, seed=3)


def test_the_trials_are_those_that_evaluate_measures(outcome, mini_network, mini_images):
    measured = gabalab.evaluate(mini_network, images=mini_images[:6], seed=3).sel(statistic="estimate")
    assert_allclose(np.mean(outcome.spikes["exc"].rates / Hz), measured.e_rate)
    answers = outcome.trace("out.v").mean("time").argmax("cell")
    assert_allclose(np.mean(answers == mini_images.labels[:6]), measured.accuracy)
    assert outcome.trace("exc.g_i * (E_i - v)").units == "nA"


def test_the_pixels_of_one_image_will_do(outcome, mini_network, mini_images):
    assert gabalab.present(mini_network, mini_images.pixels[2], seed=3).spikes["inh"] == outcome.spikes["inh"][2]


def test_the_plots_show_the_chosen_trial(outcome):
    above, below = Figure().subplots(2)
    exc, inh = gabalab.plot_raster(outcome, 4, above).lines
    assert_allclose(exc.get_xdata(), outcome.spikes["exc"][4].times / ms)
    assert_allclose(inh.get_ydata(), 64 + outcome.spikes["inh"][4].cells)
    assert [label.get_text() for label in above.get_yticklabels()] == ["exc", "inh"]
    (line,) = gabalab.plot_trace(outcome, "exc.v", 9, 4, below).lines
    assert_allclose(line.get_ydata(), outcome.traces["exc.v"][4, :, 9] / mV, rtol=1e-6)
    assert_allclose(line.get_xdata(), np.arange(0, 200, 0.5))


def test_a_silent_trial_draws_an_empty_raster(mini_network):
    axes = gabalab.plot_raster(gabalab.present(mini_network, np.zeros(64)), axes=Figure().subplots())
    assert not any(len(line.get_xdata()) for line in axes.lines)
    assert axes.get_xlim() == (0, 200)


def test_bad_input_is_named(outcome, mini_network, mini_images):
    with pytest.raises(InputError, match=r"such as 'exc.v', not 'v'"):
        gabalab.present(mini_network, mini_images[0], record="v")
    with pytest.raises(InputError, match="images of 64 pixels"):
        gabalab.present(mini_network, 3)
    with pytest.raises(InputError, match="cells must be among"):
        gabalab.plot_trace(outcome, "exc.v", cells=[64])
    with pytest.raises(InputError, match="takes an Outcome"):
        gabalab.plot_raster(mini_network)
