"""How many fresh seeds decide a setting.

Regret is skewed: a policy that now and then locks on to a bad arm looks good in a few seeds, and
no test can allow for a run that it has not seen. n seeds miss a fault of one run in n / 3 in 5%
of sweeps.
"""

from recbandit_tuning.conditions import DEFAULT_SEEDS

ENOUGH_SEEDS = 30
"""Fewer cannot make a policy `best`."""
BUDGETS = {300: 20.0, 100: 60.0, ENOUGH_SEEDS: 120.0}
"""For each count, the estimated seconds that it may take without being asked for."""
MOST_ON_A_LOG = 100
"""There, seeds only sharpen a policy's chances, so none are required and few are of use."""


def default_fresh_seeds(seeds: int, seconds_per_seed: float, on_log: bool = False) -> int:
    """`seconds_per_seed` is for all of the setting's policies. Few `seeds` ask for a quick look."""
    affordable = [count for count, budget in BUDGETS.items() if count * seconds_per_seed <= budget]
    if on_log:
        return max([seeds, *(count for count in affordable if count <= MOST_ON_A_LOG)])
    return max([seeds, ENOUGH_SEEDS if seeds >= DEFAULT_SEEDS else 0, *affordable])
