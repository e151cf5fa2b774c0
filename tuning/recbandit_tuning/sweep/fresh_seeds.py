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


def default_fresh_seeds(seeds: int, seconds_per_seed: float) -> int:
    """`seconds_per_seed` is for all of the setting's policies. Few `seeds` ask for a quick look."""
    affordable = [count for count, budget in BUDGETS.items() if count * seconds_per_seed <= budget]
    return max([seeds, ENOUGH_SEEDS if seeds >= DEFAULT_SEEDS else 0, *affordable])
