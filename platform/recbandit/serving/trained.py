"""A trained policy, and its recommendations."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from recbandit.serving.audience import Audience, as_ids, known_users
from recbandit.serving.lineage import Lineage
from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.folders import Stored
from recbandit_envs.core.home import input_location, output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.options import Options
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.parameter_files import ParameterFile, files_of
from recbandit_tuning.artifacts.policy_folder import (
    POLICY_FOLDER,
    PolicyParts,
    origin_of,
    pack_policy,
    read_policy,
)
from recbandit_tuning.artifacts.snapshots import take_snapshot
from recbandit_tuning.artifacts.user_code import UserCode, code_of
from recbandit_tuning.policies.built_in import BuiltInPolicy, scores_of
from recbandit_tuning.policies.choices import Ranker
from recbandit_tuning.policies.guards import guard_feedback
from recbandit_tuning.policies.methods import overrides
from recbandit_tuning.policies.policy import Policy, begin, same_settings
from recbandit_tuning.registry import policy_name
from recbandit_tuning.sweep.store import Store

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("recbandit")


DEFAULT_TOP = 10
TEXT_OPTIONS = ("encoding", "decimal", "quoted")


class _Asked(Options):
    top: int = Field(DEFAULT_TOP, ge=1)
    exclude: Any = None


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
    files: Mapping[str, ParameterFile] | None = field(default=None, repr=False)
    """Likewise, what its Path parameters named."""
    lineage: Lineage = field(default_factory=Lineage, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.policy, BuiltInPolicy):
            guard_feedback(self.policy)

    def afresh(self, seed: int | None = None) -> Self:
        """The same settings with nothing learnt, so that only real feedback counts."""
        policy = begin(same_settings(self.policy), self.policy.problem, seed)
        return replace(self, policy=policy, lineage=Lineage.of(policy, "run"))

    def recommend(
        self, user: Any = None, *, history: Any = None, contexts: Any = None, **options: Any
    ) -> "pd.DataFrame":
        """The best `top` (10) arms for known users, for rating histories or for contexts.

        `history` is {item: rating}, and `contexts` an array; either may be a DataFrame or a file.
        `exclude` lists items that nobody is given. Other options say how a table's text is read.
        """
        import pandas as pd

        ranked = self.ranked(user, history, contexts, **options)
        return pd.DataFrame(ranked, columns=Recommendation._fields)

    def ranked(
        self, user: Any, history: Any, contexts: Any, **options: Any
    ) -> Iterator[Recommendation]:
        text = {name: options.pop(name) for name in TEXT_OPTIONS if name in options}
        asked, env = _Asked.parse(options, "recommend"), self.environment
        table = contexts if history is None else history
        given = sum(source is not None for source in (user, history, contexts))
        if given > 1 or (env.is_contextual and not given):
            raise InputError("give one of user, history and contexts, to say who is asking")
        if text and (table is None or isinstance(table, Mapping | np.ndarray | list | tuple)):
            raise InputError(f"{next(iter(text))} says how a file is read, and none was given")
        available = _available(env, [] if asked.exclude is None else as_ids(asked.exclude))
        if table is None:
            return self._top(
                known_users(env, "anyone" if user is None else user), available, asked.top
            )
        from recbandit.serving import new_users  # The readers take a while to import.

        if history is None and not env.is_contextual:
            raise InputError("this environment has no contexts; all users get the same arms")
        read = new_users.from_contexts if history is None else new_users.from_histories
        return self._top(read(env, table, text), available, asked.top)

    def _top(self, people: Audience, available: Mask, top: int) -> Iterator[Recommendation]:
        env = self.environment
        for person, (arms, scores) in zip(
            people.ids, self._best(people, available, top), strict=True
        ):
            for rank, (arm, score) in enumerate(zip(arms.tolist(), scores, strict=True), start=1):
                names = (env.arm_ids[arm], env.arm_titles[arm])
                yield Recommendation(person, rank, *names, float(score))

    def _best(self, people: Audience, available: Mask, top: int) -> Iterator[tuple[Ints, Floats]]:
        """Each person's best open arms, and their scores."""
        requests, arm_count = self._requests(people, available), len(self.environment.arm_ids)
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

    def _requests(self, people: Audience, available: Mask) -> Iterator[Request]:
        """What a person has rated is closed to them."""
        env, users = self.environment, people.positions.tolist()
        for row, (user, context) in enumerate(zip(users, people.contexts, strict=True)):
            open_arms = available.copy()
            if user != UNKNOWN_USER and (env.visits or env.history):
                open_arms &= ~env.rated_by(user)
            open_arms[list(people.rated.get(row, ()))] = False
            yield Request(user, context, open_arms)

    def save(self, where: Where, *, overwrite: bool = False) -> None:
        """Save it, all or nothing.

        It replaces its own earlier versions, and a policy that came straight from a run. Any
        other may hold real feedback, and is replaced only with `overwrite`.
        """
        policy, origin = self.policy, self.lineage.origin_now(self.policy)
        snapshot = take_snapshot(policy, self.environment)
        if (name := policy_name(policy)).startswith("__main__:"):
            log.warning("Only a program that defines %s can load it; move it to a module", name)
        carried = (self.code or code_of(policy), self.files or files_of(policy))
        files = pack_policy(
            PolicyParts(self.environment, policy, *carried), policy.problem, snapshot, origin
        )
        self.lineage.revisions.add(digest(files[POLICY_FOLDER.manifest]))
        approve = None if overwrite else self.lineage.check_replaces
        POLICY_FOLDER.write(output_location(where), files, approve)


def _available(environment: Environment, excluded: list[str]) -> Mask:
    """The arms of the last period, less those excluded."""
    if not excluded:
        return environment.open_arms[-1]
    items = {*environment.arm_ids, *(environment.catalogue.ids if environment.catalogue else ())}
    if unknown := set(excluded) - items:  # They may be newer than the policy.
        message = "exclude has %d unknown items, such as %r; ids look like %r"
        log.warning(message, len(unknown), min(unknown), environment.arm_ids[0])
    return environment.open_arms[-1] & ~np.isin(environment.arm_ids, excluded)


def load_policy(where: Where) -> TrainedPolicy:
    """Open a saved policy, or the winner of a sweep's folder. It needs neither Ray nor torch."""

    def read(stored: Stored) -> TrainedPolicy:
        parts = read_policy(stored)
        return TrainedPolicy(*parts, Lineage.of(parts.policy, origin_of(stored), stored.revision))

    folder = input_location(where)
    return POLICY_FOLDER.open(_winner(folder) if Store(folder).exists() else folder, read)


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
