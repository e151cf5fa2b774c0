"""Searching ranges with Optuna, through Tune's searcher.

A search goes in rounds, and a round's suggestions depend only on the rounds before it. So it makes
the same suggestions on any number of workers, and after a kill.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recbandit_envs.core.location import Location
from recbandit_envs.core.records import read_if_whole, write_record
from recbandit_tuning.sweep.spec import Range

Point = dict[str, Any]
RANDOM_TRIALS = 8
ROUND = 4


@dataclass(frozen=True)
class Search:
    file: Location
    """Where its suggestions so far are kept."""
    ranges: dict[str, Range]
    integers: set[str]
    """The parameters that take integers."""

    def next_round(self, losses: Sequence[float | None]) -> list[Point]:
        """The points that follow those whose `losses` are known. None stands for a failure."""
        points = read_if_whole(self.file).get("points", [])
        done = len(losses)
        # Rounds grow with the search, so that a long one can fill a cluster.
        size = max(ROUND, done // 4) if done else RANDOM_TRIALS
        if len(points) <= done:
            points += self._suggest(points, losses, size)
            write_record(self.file, {"points": points})
        return points[done : done + size]

    def _suggest(
        self, points: list[Point], losses: Sequence[float | None], count: int
    ) -> list[Point]:
        import optuna
        from optuna.distributions import FloatDistribution, IntDistribution
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = {
            name: IntDistribution(int(span.low), int(span.high), span.log)
            if name in self.integers
            else FloatDistribution(span.low, span.high, span.log)
            for name, span in self.ranges.items()
        }
        # These are spelt out because their defaults have changed before.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=len(points), multivariate=True, constant_liar=True
        )
        searcher = OptunaSearch(space, metric="loss", mode="min", sampler=sampler)
        worst = max((loss for loss in losses if loss is not None), default=0.0)
        for point, loss in zip(points, losses, strict=True):
            searcher.add_evaluated_point(point, worst + abs(worst) if loss is None else loss)
        return [searcher.suggest(str(number)) for number in range(count)]
