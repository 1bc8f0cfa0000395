import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from gabalab.analysis.stopping import RULES, Evidence, first_reaching, fit_temperature, lead, volley_ends


def evidence_of(output, inhibitory):
    """From the spikes between checks."""
    counts, times = output.cumsum(axis=1), np.arange(output.shape[1]) * 1.0
    return Evidence(counts, volley_ends(inhibitory.cumsum(axis=1), 10), times, lead(counts / 4))


def draw(rng):
    return rng.poisson([1, 1.5, 1], (20, 30, 3)), rng.poisson(4, (20, 30)) * (rng.random((20, 30)) < 0.5)


def test_a_volley_ends_at_the_first_quiet_check_after_enough_spikes():
    spikes = np.array([[0, 2, 0, 0, 3, 4, 0, 0, 1, 0, 9, 1]])
    assert np.flatnonzero(volley_ends(spikes.cumsum(axis=1), 10)).tolist() == [6]


def test_statistics_are_their_definitions():
    evidence = evidence_of(*draw(np.random.default_rng(0)))
    ordered = np.sort(evidence.counts, axis=2)
    margin = ordered[..., -1] - ordered[..., -2]
    np.testing.assert_array_equal(evidence.statistic("margin"), margin)
    np.testing.assert_array_equal(evidence.statistic("voltage"), margin / 4)
    np.testing.assert_array_equal(evidence.statistic("volley"), np.where(evidence.volley_ended, margin, -np.inf))
    score = softmax(evidence.counts / 4, axis=2).max(axis=2)
    np.testing.assert_allclose(evidence.statistic("score", 4), np.log(score / (1 - score)), atol=1e-5)


def test_a_trial_stops_at_the_first_check_that_reaches_the_threshold():
    statistic = np.array([[0, 3, 1, 5, 2, 0]])
    assert first_reaching(statistic, [0, 2, 3, 4, 6, np.inf]).tolist() == [[0, 1, 1, 3, 5, 5]]


@given(st.sampled_from(RULES), st.integers(0, 1000), st.integers(1, 28))
def test_no_rule_looks_ahead(rule, seed, now):
    rng = np.random.default_rng(seed)
    one, other = draw(rng), draw(rng)
    for mine, theirs in zip(one, other, strict=True):
        theirs[:, :now] = mine[:, :now]
    stops = [first_reaching(evidence_of(*spikes).statistic(rule), [1, 3, 8]) for spikes in (one, other)]
    np.testing.assert_array_equal(*np.minimum(stops, now))


def test_temperature_is_that_of_the_true_posterior():
    """For Poisson units at rates r for the true class and 1 for the rest, each spike adds log r to the log odds."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=4000)
    counts = rng.poisson(np.where(labels[:, None, None] == np.arange(3), 1.25, 1), (4000, 20, 3)).cumsum(axis=1)
    assert fit_temperature(counts, labels) == pytest.approx(1 / np.log(1.25), rel=0.06)
