"""What a histogram shows of values that would decide a result by themselves."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recbandit_envs.building.values import COUNTS_ADVICE, UNRATED_ADVICE, Doublings, ValueRule
from recbandit_envs.core.arrays import Floats

MOST_STRAYS = 3
"""Distinct values, at each end."""
LONG_TAIL = 6
"""The highest value of a long tail is over this many times its upper quartile."""
UNIT_QUANTILE = 0.05
OUTLIER_DOUBLINGS = 4
OUTLIER_SHARE = 0.01


def fitted_doublings(histogram: Mapping[float, int]) -> Doublings:
    """From how amounts rated with no unit. The default is returned if those ratings can stand.

    The unit is small enough to tell nearly all fractions apart. A few amounts that are many
    doublings above the rest rate as the highest of the rest.
    """
    ratings, counts = _columns({rating: n for rating, n in histogram.items() if rating > 0})
    if not len(ratings):
        return Doublings()
    doublings = np.where(ratings < 1, np.log2(ratings).round() + 1, ratings)
    shift = max(0.0, 1 - _quantile(doublings, counts, UNIT_QUANTILE))
    above = counts.sum() - counts.cumsum()[:-1]
    is_few = (above <= max(1, OUTLIER_SHARE * counts.sum())) & (20 * above <= counts.sum())
    gaps = np.flatnonzero((np.diff(doublings) >= OUTLIER_DOUBLINGS) & is_few)
    top = next((float(doublings[gap] + shift) for gap in gaps if gap > 0), np.inf)
    return Doublings(2.0**-shift, top) if ratings[0] < 1 or top < np.inf else Doublings()


def refusing_outliers(
    histogram: Mapping[float, int], rule: ValueRule, only_order_matters: bool
) -> ValueRule | None:
    """If the data's range is no scale of ratings, a rule that refuses the values that spoil it.

    Reading by that rule finds the row to name.
    """
    values, counts = _columns(histogram)
    kept = _without_strays(values)
    if _has_long_tail(values[kept], counts[kept]):
        if only_order_matters:
            return None
        median = _quantile(values[values > 0], counts[values > 0], 0.5)
        problem = f"is far above the median of {median:g}, so a few rows would decide the result; "
        problem += f"{COUNTS_ADVICE}; if they are ratings, set scale"
        return replace(rule, scale=(-np.inf, 0.99 * values[-1]), off_scale=problem)
    if len(values[kept]) == len(values):
        return None
    low, high = values[kept][[0, -1]]
    problem = f"is apart from the other ratings, which run from {low:g} to {high:g}; "
    problem += f"{UNRATED_ADVICE}; if it is real, set scale to [lowest, highest]; {COUNTS_ADVICE}"
    bounds = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    return replace(rule, scale=(bounds[kept.start], bounds[kept.stop]), off_scale=problem)


def suspected_code(histogram: Mapping[float, int]) -> float | None:
    """A lowest rating of 0 or -1 that is far commoner than the next. It may well be real."""
    values, counts = _columns(histogram)
    is_likely = len(values) > 4 and values[0] in (-1, 0) and values[1] >= values[0] + 1
    return float(values[0]) if is_likely and counts[0] > 3 * counts[1] else None


def _without_strays(values: Floats) -> slice:
    """A few values at an end are strays if their gap from the rest is as wide as the rest.

    The gap must be wider if the rest are under five, as in weights of 0, 1 and 5. A lone -1 below
    positive ratings is a code, however near.
    """
    first = int(len(values) > 3 and values[0] == -1 and values[1] > 0)
    for low, high in sorted(np.ndindex(MOST_STRAYS + 1, MOST_STRAYS + 1), key=sum, reverse=True):
        start, stop = max(low, first), len(values) - high
        if stop - start >= 2:
            least = (values[stop - 1] - values[start]) * max(1, 16 / (stop - start - 1) ** 2)
            gaps = [values[at] - values[at - 1] for at in (start, stop) if first < at < len(values)]
            if all(gap >= least for gap in gaps):
                return slice(start, stop)
    return slice(0, len(values))


def _has_long_tail(values: Floats, counts: Floats) -> bool:
    """Shares, from 0 to 1, have none. Nor do values that are often negative."""
    is_positive = values > 0
    if is_positive.sum() < 4 or values[-1] <= 1 or 20 * counts[values < 0].sum() > counts.sum():
        return False
    return bool(values[-1] > LONG_TAIL * _quantile(values[is_positive], counts[is_positive], 0.75))


def _columns(histogram: Mapping[float, int]) -> tuple[Floats, Floats]:
    values = sorted(histogram)
    return np.array(values, np.float64), np.array([histogram[value] for value in values])


def _quantile(values: Floats, counts: Floats, share: float) -> float:
    return float(values[counts.cumsum().searchsorted(share * counts.sum())])
