import effects
import numpy as np
import pytest
import synthetic

from gabalab.analysis.phase_locking import locking_to_spikes
from gabalab.protocols import analyse


def mean_ppc(activity):
    return np.nanmean(locking_to_spikes(activity, np.ones(len(activity.names), bool), 40).ppc)


@pytest.mark.parametrize(("concentration", "wander"), [(0.2, 0), (0.65, 0), (0.65, 0.1), (1.3, 0.05), (4, 0.1)])
def test_phase_consistency_is_that_against_the_true_phase(concentration, wander):
    activity, real = effects.locked_cells(np.random.default_rng(0), concentration, wander)
    assert mean_ppc(activity) == pytest.approx(real, rel=0.2)


def test_each_trial_may_have_a_phase_of_its_own():
    rng = np.random.default_rng(1)
    rates = [20 * (1 + 0.6 * np.cos(effects.wandering(rng, 40, 300, 0))) for _ in range(60)]
    activity = synthetic.in_trials([synthetic.driven(rng, rate, 30) for rate in rates], 0.3, 30)
    assert mean_ppc(activity) == pytest.approx(0.3**2, rel=0.2)


def test_a_busy_cell_does_not_lock_to_its_own_spikes():
    rng = np.random.default_rng(2)
    times, cells, _ = synthetic.rhythmic(rng, 40, 20, cells=12, share=0.2, missed=0)
    busy = synthetic.poisson(rng, 60, 20, 1)[0]
    found = analyse(synthetic.activity_of(np.append(times, busy), np.append(cells, [12] * len(busy)), 20))
    assert abs(found.ppc[12]) < 0.005 < 0.4 < found.ppc[:12].min()


def test_two_cells_cannot_tell_how_closely_they_lock():
    activity, _ = effects.locked_cells(np.random.default_rng(3), 4, cells=2, rate=30, seconds=10)
    assert locking_to_spikes(activity, np.ones(2, bool), 40) is None


def test_phases_count_from_the_i_cells_even_if_they_are_too_few_for_a_reference():
    times, cells, _ = synthetic.rhythmic(np.random.default_rng(4), 40, cells=22, missed=0, noise=0)
    populations = np.repeat(["E", "I"], [20, 2])
    found = analyse(synthetic.activity_of(times + 0.003 * (cells >= 20), cells, populations=populations))
    assert float(found.phase[:20].mean()) == pytest.approx(-2 * np.pi * 40 * 0.003, abs=0.1)


def test_sparse_cells_do_not_make_the_cycles_that_they_take_part_in():
    rng = np.random.default_rng(5)
    times, cells, _ = synthetic.rhythmic(rng, 40, 100, cells=12, share=0.03, missed=0, noise=0)
    found = analyse(synthetic.activity_of(times, cells, 100))
    assert float(found.participation[0]) == pytest.approx(0.03, rel=0.15)
