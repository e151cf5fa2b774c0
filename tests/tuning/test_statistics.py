import numpy as np
import pytest
from scipy import stats

import recbandit
from recbandit_tuning.evaluation.statistics import contenders, estimate
from recbandit_tuning.sweep.fresh_seeds import ENOUGH_SEEDS
from support import by_period


def test_an_interval_is_students():
    samples = np.random.default_rng(0).normal(size=7)
    assert estimate(samples)[1:] == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )
    assert np.isnan(estimate(samples[:1]).low)


def test_intervals_cover_a_known_regret_95_times_in_100():
    result = recbandit.run(by_period([[0.2, 0.5, 0.9]]), "random", steps=60, seeds=10_000)
    found, truth = estimate(result.regrets.reshape(5, -1)), 60 * (0.7 + 0.4) / 3
    assert np.mean((found.low < truth) & (truth < found.high)) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("policies", [2, 20])
def test_equal_policies_rarely_give_a_winner(policies):
    sweeps = np.random.default_rng(0).gamma(4, size=(3000, policies, 10))
    assert np.mean([len(contenders(regrets)) == 1 for regrets in sweeps]) <= 0.055


def test_pairing_separates_what_the_seeds_noise_would_hide():
    rng = np.random.default_rng(0)
    shared = rng.normal(100, 30, 10)
    assert contenders([shared + 1, shared + rng.normal(0, 0.1, 10), shared + 9]) == [1]
    assert contenders([shared, shared]) == [0, 1]


@pytest.mark.parametrize(("chance", "seeds"), [(0.7, ENOUGH_SEEDS), (0.8, 100), (0.88, 300)])
def test_a_policy_that_sometimes_locks_on_to_a_bad_arm_is_rarely_called_best(chance, seeds):
    """Greedy does so in 15%, 8% and 3% of runs."""
    env = by_period([[chance, 1 - chance]])
    greedy, steady = (
        recbandit.run(env, "epsilon-greedy", steps=1000, seeds=3000, epsilon=epsilon).regrets
        for epsilon in (0, 0.02)
    )
    assert greedy.mean() > 2 * steady.mean()

    def share_called_best(count):
        sweeps = np.random.default_rng(0).integers(3000, size=(1000, count))
        return np.mean([contenders([greedy[drawn], steady[drawn]]) == [0] for drawn in sweeps])

    assert share_called_best(seeds) <= 0.05 < share_called_best(10)
