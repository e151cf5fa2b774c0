"""The users who arrive. The simulator and Gymnasium both draw their visits here."""

import sys
from collections.abc import Iterator

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.world.environment import BLOCK_CELLS, Environment
from recbandit_envs.world.invented_users import invent_users
from recbandit_envs.world.passes import Pass
from recbandit_envs.world.visits import Visits


class Traffic:
    """An endless stream of visits. What a seed gives does not depend on how it is cut up.

    Where users are not shown an arm twice, it is one pass after another. `width` visits at a time
    can then be played at once. A timeline is thinned to at most `most_steps`.
    """

    def __init__(
        self,
        environment: Environment,
        rng: np.random.Generator,
        slate: int = 1,
        width: int = 1,
        most_steps: int = sys.maxsize,
    ) -> None:
        self.most_steps = most_steps
        self.environment, self.slate, self.width = environment, slate, width
        self._user_rng, self._noise_rng = rng.spawn(2)
        self._steps_drawn = 0
        self._visitors = np.flatnonzero(environment.is_visitor)
        self._pass: Pass | None = None
        cells_per_step = slate * max(1, len(environment.feature_names))
        if (
            environment.has_passes
            or environment.open_pairs is not None
            or not environment.has_grade_table
        ):
            cells_per_step += len(environment.arm_ids)
        self.block_size = min(2**13, max(1, BLOCK_CELLS // cells_per_step))

    def blocks(self, steps: int) -> Iterator[Visits]:
        """The visits of a whole run, whose steps are shared among its `even_periods`."""
        self.most_steps = steps
        for period, stop in enumerate(period_starts(steps, even_periods(self.environment))[1:]):
            while (left := stop - self._steps_drawn) > 0:
                yield self.draw(min(self.block_size, left), period)

    def draw(self, count: int, period: int = 0) -> Visits:
        """The next `count` visits, or fewer at the end of a pass, or of a timeline's period."""
        env = self.environment
        if env.has_passes:
            if self._pass is None or self._pass.is_over:
                self._pass = Pass(env, self._user_rng, self.slate, self.width, self.most_steps)
            period, users, mask_index, (masks, oracle_masks) = self._pass.take(count, period)
            count, contexts = len(users), env.contexts.take(users, axis=0)
            offsets = np.arange(count + 1) * self.slate
        else:
            users, contexts = self.arrivals(count)
            masks = oracle_masks = env.open_to(users, period)
            sizes = np.minimum(masks.sum(axis=1), self.slate)
            if not sizes.all():
                raise InputError(f"a user has no open arm in period {env.periods[period]}")
            if len(masks) == 1:
                mask_index, offsets = np.zeros(count, np.int64), np.arange(count + 1) * sizes[0]
            else:
                mask_index, offsets = np.arange(count), np.append(0, sizes.cumsum())

        if env.has_grade_table:
            grades = env.grade_table(period)
            grade_index = users if env.is_contextual else np.zeros(count, np.int64)
        elif env.has_timeline:  # A user's visits often follow one another.
            distinct, grade_index = np.unique(users, return_inverse=True)
            grades = env.reward.grades(period, distinct, env.contexts[distinct])
        else:
            grades, grade_index = env.reward.grades(period, users, contexts), np.arange(count)

        first_step, self._steps_drawn = self._steps_drawn, self._steps_drawn + count
        return Visits(
            period=period,
            first_step=first_step,
            users=users,
            contexts=contexts,
            offsets=offsets,
            masks=masks,
            oracle_masks=oracle_masks,
            mask_index=mask_index,
            closes=bool(env.visits),
            grades=grades,
            grade_index=grade_index,
            quantiles=self._noise_rng.random(offsets[-1]),
            cumulative=env.reward.cumulative,
            levels=env.reward.levels,
            means=env.reward.means,
        )

    def arrivals(self, count: int) -> tuple[Ints, Floats]:
        """The next `count` users, and their contexts, where each is drawn anew."""
        env, rng = self.environment, self._user_rng
        if env.simulated_ratings:
            assert env.catalogue and env.feedback
            contexts = invent_users(env.catalogue, env.feedback, env.simulated_ratings, count, rng)
        elif env.is_contextual:
            users = self._visitors[(rng.random(count) * len(self._visitors)).astype(np.int64)]
            return users, env.contexts.take(users, axis=0)
        else:
            contexts = np.empty((count, 0))
        return np.full(count, UNKNOWN_USER), contexts


def even_periods(environment: Environment) -> int:
    """How many periods share a run's steps evenly. A timeline keeps its own time, so it is one."""
    return 1 if environment.has_timeline else len(environment.periods)


def period_starts(steps: int, periods: int) -> list[int]:
    """The first step of each period, and then `steps`. None is lost to rounding."""
    return [steps * period // periods for period in range(periods + 1)]
