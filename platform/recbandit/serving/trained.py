"""A trained policy, and its recommendations."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from recbandit.serving.audience import Audience, known_users
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import input_location, output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.parameter_files import ParameterFile, files_of
from recbandit_tuning.artifacts.policy_folder import read_policy, write_policy
from recbandit_tuning.artifacts.snapshots import take_snapshot
from recbandit_tuning.artifacts.user_code import UserCode, code_of
from recbandit_tuning.policies.built_in import scores_of
from recbandit_tuning.policies.choices import Ranker
from recbandit_tuning.policies.methods import overrides
from recbandit_tuning.policies.policy import Policy, begin, same_settings
from recbandit_tuning.registry import policy_name
from recbandit_tuning.sweep.store import SWEEP_FOLDER, Store

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("recbandit")


class Recommendation(NamedTuple):
    user: str
    rank: int
    arm: str
    title: str
    score: float


@dataclass(frozen=True, eq=False)
class TrainedPolicy:
    """`policy` can go on learning through `select` and `update`, or `choose` and `learn`."""

    environment: Environment
    policy: Policy
    code: UserCode | None = field(default=None, repr=False)
    """A user's modules as they were when it ran. Their files may have changed since."""
    files: dict[str, ParameterFile] | None = field(default=None, repr=False)
    """Likewise, what its Path parameters named."""

    def afresh(self, seed: int | None = None) -> Self:
        """The same settings with nothing learnt, so that only real feedback counts."""
        policy = begin(same_settings(self.policy), self.policy.problem, seed)
        return replace(self, policy=policy)

    def recommend(
        self, user: Any = None, *, history: Any = None, contexts: Any = None, **options: Any
    ) -> "pd.DataFrame":
        """The best `top` (10) arms for known users, for rating histories or for contexts.

        `history` is {item: rating}, and `contexts` an array; either may be a DataFrame or a file.
        """
        import pandas as pd

        ranked = self.ranked(user, history, contexts, **options)
        return pd.DataFrame(ranked, columns=Recommendation._fields)

    def ranked(
        self,
        user: Any,
        history: Any,
        contexts: Any,
        top: int = 10,
        **text: Any,
    ) -> Iterator[Recommendation]:
        env = self.environment
        given = sum(source is not None for source in (user, history, contexts))
        if given > 1 or (env.is_contextual and not given):
            raise InputError("give one of user, history and contexts, to say who is asking")
        if top < 1:
            raise InputError("top must be at least 1")
        if history is None and contexts is None:
            return self._top(known_users(env, "anyone" if user is None else user), top)
        from recbandit.serving import new_users  # The readers take a while to import.

        if history is not None:
            return self._top(new_users.from_histories(env, history, text), top)
        if not env.is_contextual:
            raise InputError("this environment has no contexts; all users get the same arms")
        return self._top(new_users.from_contexts(env, contexts, text), top)

    def _top(self, people: Audience, top: int) -> Iterator[Recommendation]:
        env = self.environment
        for person, (arms, scores) in zip(people.ids, self._best(people, top), strict=True):
            for rank, (arm, score) in enumerate(zip(arms.tolist(), scores, strict=True), start=1):
                names = (env.arm_ids[arm], env.arm_titles[arm])
                yield Recommendation(person, rank, *names, float(score))

    def _best(self, people: Audience, top: int) -> Iterator[tuple[Ints, Floats]]:
        """Each person's best open arms, and their scores."""
        requests, arm_count = self._requests(people), len(self.environment.arm_ids)
        if not overrides(self.policy, "scores"):
            ranker = Ranker(self.policy)
            for request in requests:
                arms = np.array(ranker.best(request, top), np.int64)
                yield arms, arm_count - np.arange(len(arms), dtype=np.float64)
            return
        size = max(1, 2**20 // arm_count)
        for start in range(0, len(people.ids), size):
            rows = slice(start, start + size)
            block = scores_of(self.policy, people.positions[rows], people.contexts[rows])
            for scores, request in zip(block, requests, strict=False):
                arms = np.flatnonzero(request.open_arms)
                arms = arms[np.argsort(-scores[arms], kind="stable")[:top]]
                yield arms, scores[arms]

    def _requests(self, people: Audience) -> Iterator[Request]:
        """As if each person came in the last period. What they have rated is closed."""
        env, users = self.environment, people.positions.tolist()
        for row, (user, context) in enumerate(zip(users, people.contexts, strict=True)):
            open_arms = env.open_arms[-1].copy()
            if user != UNKNOWN_USER and (env.visits or env.history):
                open_arms &= ~env.rated_by(user)
            open_arms[list(people.rated.get(row, ()))] = False
            yield Request(user, context, open_arms)

    def save(self, where: Where) -> None:
        policy, snapshot = self.policy, take_snapshot(self.policy, self.environment)
        if (name := policy_name(policy)).startswith("__main__:"):
            log.warning("Only a program that defines %s can load it; move it to a module", name)
        folder, code = output_location(where), self.code or code_of(policy)
        files = self.files or files_of(policy)
        write_policy(folder, self.environment, policy, policy.problem, snapshot, code, files)


def load_policy(where: Where) -> TrainedPolicy:
    """Open a saved policy, or the winner of a sweep's folder. It needs neither Ray nor torch."""
    folder = input_location(where)
    return TrainedPolicy(*read_policy(_winner(folder) if SWEEP_FOLDER.is_at(folder) else folder))


def _winner(sweep: Location) -> Location:
    record, policies = Store(sweep).read_record(), sweep / "policies"
    if not (winners := record.winners):
        raise InputError(f"the sweep in {sweep} has no winner yet; run it to its end")
    if len(winners) > 1:
        listed = "; ".join(f"{policies / name} for {of}" for of, name in winners.items() if name)
        raise InputError(
            f"this sweep has {len(winners)} settings; give one policy's folder. {listed}"
        )
    if not (name := next(iter(winners.values()))):
        raise InputError(
            f"this sweep has no winner, or it could not be saved; any others are in {policies}"
        )
    if not record.finished:
        log.warning("The latest sweep in %s has not finished; using the last that did", sweep)
    return policies / name
