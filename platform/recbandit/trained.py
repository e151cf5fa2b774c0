"""A trained policy, saved without pickle, and its recommendations."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from recbandit.audience import Audience, known_users
from recbandit_envs.arrays import Array
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_envs.storage import Location, Where, existing, lasting
from recbandit_tuning.policies import make_policy, policy_name
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.problem import Problem
from recbandit_tuning.policies.snapshots import whole_snapshot
from recbandit_tuning.sweep.store import MANIFEST as SWEEP_MANIFEST
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.user_code import UserCode

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("recbandit")
MANIFEST = "policy.json"


class Recommendation(NamedTuple):
    user: str
    rank: int
    arm: str
    title: str
    score: float


@dataclass(frozen=True, eq=False)
class TrainedPolicy:
    """`policy` can go on learning through its `select` and `update`."""

    environment: Environment
    policy: Policy
    code: UserCode | None = field(default=None, repr=False)
    """A user's modules as they were when it ran. Their files may have changed since."""

    def afresh(self, seed: int | None = None) -> Self:
        """The same settings with nothing learnt, so that only real feedback counts."""
        policy = type(self.policy)(**self.policy.parameters).begin(self.policy.problem, seed)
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
        from recbandit import newcomers  # The readers take a while to import.

        if history is not None:
            return self._top(newcomers.from_histories(env, history, text), top)
        if not env.is_contextual:
            raise InputError("this environment has no contexts; all users get the same arms")
        return self._top(newcomers.from_contexts(env, contexts, text), top)

    def _top(self, people: Audience, top: int) -> Iterator[Recommendation]:
        env = self.environment
        size = max(1, 2**20 // len(env.arm_ids))
        for start in range(0, len(people.ids), size):
            block = np.asarray(self.policy.scores(people.contexts[start : start + size]))
            for row, scores in enumerate(block, start):
                allowed = env.open_arms[-1].copy()
                allowed[list(people.rated.get(row, ()))] = False
                arms = np.flatnonzero(allowed)
                best = arms[np.argsort(-scores[arms], kind="stable")[:top]].tolist()
                for rank, arm in enumerate(best, start=1):
                    names = (env.arm_ids[arm], env.arm_titles[arm])
                    yield Recommendation(people.ids[row], rank, *names, float(scores[arm]))

    def save(self, where: Where) -> None:
        steps, snapshot = self.policy.problem.steps, whole_snapshot(self.policy, self.environment)
        if (name := policy_name(self.policy)).startswith("__main__:"):
            log.warning("Only a program that defines %s can load it; move it to a module", name)
        code = self.code or code_of(self.policy)
        write_policy(lasting(where), self.environment, self.policy, steps, snapshot, code)


def code_of(policy: Policy) -> UserCode | None:
    """Its modules as they are now. None if it is built in, or from a script or a notebook."""
    name = policy_name(policy)
    return UserCode.find(name, []) if ":" in name and not name.startswith("__main__:") else None


def write_policy(
    folder: Location,
    environment: Environment,
    policy: Policy,
    steps: int,
    snapshot: dict[str, Array],
    code: UserCode | None,
) -> None:
    """`policy` gives only its name and parameters, so none of its code runs."""
    record: dict[str, Any] = {
        "policy": policy_name(policy),
        "parameters": policy.parameters,
        "steps": steps,
        "feature_names": environment.feature_names,
        "arm_ids": environment.arm_ids,
    }
    folder.claim(MANIFEST, "a saved policy")
    environment.save(folder / "environment")
    if code and not code.installed:
        record["code"] = list(code.sources)
        code.write(folder / "code")
    folder.write_saved(MANIFEST, record, snapshot)


def load_policy(where: Where) -> TrainedPolicy:
    """Open a saved policy, or the winner of a sweep's folder. It needs neither Ray nor torch."""
    folder = existing(where)
    if folder.holds(SWEEP_MANIFEST):
        folder = _winner(folder)
    record, snapshot = folder.read_saved(MANIFEST, "a saved policy")
    code = None
    if "code" in record:
        sources = {name: (folder / "code" / name).read() for name in record["code"]}
        code = UserCode(Path(str(folder / "code")), sources, installed=False)
        code.make_importable()
    policy = make_policy(record["policy"], record["parameters"])
    environment = Environment.load(folder / "environment")
    policy.begin(Problem.of(environment, record["steps"])).restore(snapshot)
    return TrainedPolicy(environment, policy, code)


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
            f"this sweep's winner failed or could not be saved; any others are in {policies}"
        )
    if not record.finished:
        log.warning("The latest sweep in %s has not finished; using the last that did", sweep)
    return policies / name
