"""How many fresh seeds decide a setting.

Regret is skewed: a policy that now and then locks on to a bad arm looks good in a few seeds, and
no test can allow for a run that it has not seen. A fault of one run in ten is missed by 10 seeds
in 35% of sweeps, and by 30 seeds in 4%.
"""

from recbandit_tuning.conditions import DEFAULT_SEEDS

ENOUGH_SEEDS = 30
"""Fewer cannot make a policy `best`."""
BUDGETS = {100: 5.0, ENOUGH_SEEDS: 120.0}
"""For each count, the estimated seconds that it may take without being asked for."""


def default_fresh_seeds(seeds: int, seconds_per_seed: float) -> int:
    """`seconds_per_seed` is for all of the setting's policies. Few `seeds` ask for a quick look."""
    affordable = [count for count, budget in BUDGETS.items() if count * seconds_per_seed <= budget]
    return max([seeds, ENOUGH_SEEDS if seeds >= DEFAULT_SEEDS else 0, *affordable])
