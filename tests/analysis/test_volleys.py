import literal
import numpy as np
import pytest
from brian2 import ms
from literal import rhythm, spikes_of
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.analysis import find_volleys
from gabalab.errors import InputError

DT = 0.1 * ms


def bursts(cells_at):
    return [(step, cell) for step, cells in cells_at.items() for cell in range(cells)]


def peaks_of(cells_at, size=100):
    peaks = find_volleys(spikes_of(bursts(cells_at), size=size), DT).peaks[0]
    return peaks[peaks >= 0].tolist()


@pytest.mark.parametrize("frequency", [15, 40, 63, 107])
def test_volleys_have_the_frequency_of_the_rhythm(frequency):
    assert find_volleys(spikes_of(rhythm(frequency)), DT).frequency == pytest.approx([frequency], rel=0.005)


@pytest.mark.parametrize("dt", [0.05, 0.25])
def test_frequency_does_not_depend_on_the_time_step(dt):
    spikes = spikes_of(bursts({round(t / dt): 100 for t in (10, 30, 60)}))
    assert find_volleys(spikes, dt * ms).frequency == pytest.approx([40])


def test_a_peak_needs_a_prominence_of_one_spike():
    assert peaks_of({200: 25, 400: 26}) == [400]  # smoothing divides a burst by 10 sqrt(2 pi) = 25.07


@pytest.mark.parametrize(("size", "dt"), [(4, 0.1), (16, 0.1), (64, 0.025)])
def test_a_small_pool_has_volleys_too(size, dt):
    spikes = spikes_of(bursts({round(t / dt): size * 3 // 4 for t in (10, 20, 30)}), size=size)
    assert find_volleys(spikes, dt * ms).frequency == pytest.approx([100])


def test_a_peak_needs_a_fifth_of_its_own_trials_maximum():
    assert peaks_of({200: 500, 400: 99, 600: 101}, size=500) == [200, 600]
    together = find_volleys(spikes_of(bursts({200: 500}), bursts({400: 99}), size=500), DT)
    assert_array_equal(together.peaks, [[200], [400]])


def test_bursts_within_2_ms_are_one_volley():
    assert peaks_of({200: 100, 218: 100, 600: 100, 640: 100}) == [209, 600, 640]


def test_acceptance_needs_three_peaks_and_half_the_cells_in_the_cycles_between():
    trials = [{200: 100, 400: 100}, {200: 30, 400: 50, 600: 30}, {200: 100, 400: 49, 600: 100}, {}]
    volleys = find_volleys(spikes_of(*map(bursts, trials), bursts({200: 30, 400: 30, 600: 70, 800: 30})), DT)
    assert_array_equal(volleys.accepted, [False, True, False, False, True])
    assert_allclose(volleys.frequency, [np.nan, 50, np.nan, np.nan, 50])


def test_a_volley_ends_at_the_trough_and_the_last_never_does():
    assert_array_equal(find_volleys(spikes_of(bursts({200: 90, 260: 90, 310: 90})), DT).ends, [[230, 285, -1]])


def test_participation_counts_cells_between_the_midpoints_of_accepted_trials():
    volleys = find_volleys(spikes_of(bursts({200: 90, 400: 90, 601: 90}), bursts({200: 30, 400: 30, 600: 30})), DT)
    events = [(299, 0), (300, 1), (350, 2), (360, 2), (370, 2), (500, 3), (501, 4)]
    found = volleys.participation(spikes_of(events, events, size=8))
    assert_array_equal([found.chances, found.active, found.repeated], [[8, 0], [3, 0], [1, 0]])
    with pytest.raises(InputError, match="same trials"):
        volleys.participation(spikes_of(events))


def test_silence_and_asynchronous_firing_have_no_rhythm():
    asynchronous = np.argwhere(np.random.default_rng(0).random((2000, 100)) < 0.006)
    volleys = find_volleys(spikes_of([], asynchronous), DT)
    assert not volleys.accepted.any()
    assert np.isnan(volleys.frequency).all()


def test_noisy_trials_follow_the_definitions():
    rng = np.random.default_rng(0)
    spikes = spikes_of(*(rhythm(rng.uniform(8, 150), rng.uniform(0.2, 2), rng.uniform(0.3, 1), k) for k in range(30)))
    volleys = find_volleys(spikes, DT)
    assert 5 < volleys.accepted.sum() < 25
    for k in range(30):
        peaks, troughs, frequency = literal.volleys(spikes[k])
        assert [step for step in volleys.peaks[k] if step >= 0] == peaks
        assert [step for step in volleys.ends[k] if step >= 0] == troughs
        assert_allclose(volleys.frequency[k], frequency)
