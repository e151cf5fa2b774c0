"""A trained policy: recommending, learning from feedback, saving and loading."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from recbandit.serving.audience import Audience, known_users
from recbandit.serving.lineage import Lineage, Superseded
from recbandit.serving.recommending import Exploration, slates_for
from recbandit.serving.stock import in_stock, is_table
from recbandit_envs.core.arrays import Mask
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.folders import Stored
from recbandit_envs.core.home import input_location, output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.options import Options
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord
from recbandit_tuning.artifacts.parameter_files import ParameterFile, files_of
from recbandit_tuning.artifacts.policy_folder import (
    POLICY_FOLDER,
    PolicyParts,
    origin_of,
    pack_policy,
    read_policy,
)
from recbandit_tuning.artifacts.snapshots import state_digest, take_snapshot
from recbandit_tuning.artifacts.user_code import UserCode, code_of
from recbandit_tuning.policies.built_in import BuiltInPolicy
from recbandit_tuning.policies.guards import guard_feedback
from recbandit_tuning.policies.policy import Policy, begin, same_settings
from recbandit_tuning.registry import policy_name
from recbandit_tuning.sweep.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from recbandit.serving.learning import Learnt, Lesson

log = logging.getLogger("recbandit")

DEFAULT_TOP = 10
DEFAULT_FLOOR = 0.1
TEXT_OPTIONS = ("encoding", "decimal", "quoted", "escaped", "separator", "columns")


class _Asked(Options):
    top: int = Field(DEFAULT_TOP, ge=1)
    exclude: Any = None
    available: Any = None
    explore: bool = False
    floor: float = Field(DEFAULT_FLOOR, ge=0, le=1)
    seed: int | None = Field(None, ge=0)
    log: Where | None = None


class Recommendation(NamedTuple):
    user: str
    rank: int
    arm: str
    title: str
    score: float
    propensity: float
    request: str


class Recommendations(NamedTuple):
    columns: tuple[str, ...]
    """The fields of a Recommendation that apply: the last two with `explore` or `log`."""
    rows: list[tuple[Any, ...]]


@dataclass(eq=False)
class TrainedPolicy:
    """It goes by ids. Its `policy` goes by positions, and can also be taught directly."""

    environment: Environment
    policy: Policy
    code: UserCode | None = field(default=None, repr=False)
    """A user's modules as they were when it ran. Their files may have changed since."""
    files: Mapping[str, ParameterFile] | None = field(default=None, repr=False)
    """Likewise, what its Path parameters named."""
    record: FeedbackRecord = field(default_factory=FeedbackRecord.empty, repr=False)
    lineage: Lineage = field(default_factory=Lineage, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.policy, BuiltInPolicy):
            guard_feedback(self.policy)

    def afresh(self, seed: int | None = None) -> Self:
        """The same settings with nothing learnt, so that only real feedback counts."""
        policy = begin(same_settings(self.policy), self.policy.problem, seed)
        record = FeedbackRecord.empty()._replace(pairs=self.record.pairs)
        return replace(self, policy=policy, record=record, lineage=Lineage.of(policy, "run"))

    def recommend(
        self, user: Any = None, *, history: Any = None, contexts: Any = None, **options: Any
    ) -> "pd.DataFrame":
        """The best `top` (10) items for known users, for rating histories or for contexts.

        `history` is {item: rating}, and `contexts` an array; either may be a DataFrame or a file.
        `exclude` lists items that nobody is given, and `available` the only ones that anybody is.
        With `explore`, each slate is the policy's own draw, or for a share `floor` (0.1) of them,
        random. `log` names a decision log to add to. Other options say how a file is read.
        """
        import pandas as pd

        columns, rows = self.recommendations(user, history, contexts, **options)
        return pd.DataFrame(rows, columns=columns)

    def recommendations(
        self, user: Any, history: Any, contexts: Any, **options: Any
    ) -> Recommendations:
        text = {name: options.pop(name) for name in TEXT_OPTIONS if name in options}
        asked, env = _Asked.parse(options, "recommend"), self.environment
        if text and not any(map(is_table, (history, contexts, asked.available))):
            raise InputError(f"{next(iter(text))} says how a file is read, and none was given")
        for name in sorted({"floor", "seed"} & asked.model_fields_set) if not asked.explore else ():
            raise InputError(f"{name} applies only with explore")
        available = in_stock(env, asked.available, asked.exclude, text)
        people, exploration = _audience(env, user, history, contexts, text), None
        if asked.explore:
            rng = np.random.default_rng(asked.seed)
            exploration = Exploration(asked.floor, rng, len(self.record.keys))
        slates = slates_for(self.policy, self._requests(people, available), asked.top, exploration)
        is_traced = asked.explore or asked.log is not None
        requests = [uuid.uuid4().hex if is_traced else "" for _ in people.ids]
        if asked.log is not None:
            from recbandit.serving.decisions import log_decisions

            slates = iter(kept := list(slates))
            log_decisions(output_location(asked.log), env, kept, requests, people.names)
        columns = Recommendation._fields[: None if is_traced else -2]
        rows = [
            (person, rank, env.arm_ids[arm], env.arm_titles[arm], *figures, request)[: len(columns)]
            for person, request, (_, *shown) in zip(people.ids, requests, slates, strict=True)
            for rank, (arm, *figures) in enumerate(
                zip(*(c.tolist() for c in shown), strict=True), 1
            )
        ]
        return Recommendations(columns, rows)

    def _requests(self, people: Audience, available: Mask) -> Iterator[Request]:
        """What a person has rated is closed to them. Without repeats, that includes feedback."""
        env, users = self.environment, people.positions.tolist()
        for row, (user, context) in enumerate(zip(users, people.contexts, strict=True)):
            open_arms = available.copy()
            if user != UNKNOWN_USER and (env.visits or env.history):
                open_arms &= ~env.rated_by(user)
                open_arms[self.record.arms_of(user)] = False
            open_arms[list(people.rated.get(row, ()))] = False
            yield Request(user, context, open_arms)

    def learn(
        self, feedback: Any = None, *, items: Any = None, retire: Any = None, **options: Any
    ) -> "Learnt":
        """Take up a list of `items`, `retire` some ids, and learn from a table of `feedback`.

        A table is a DataFrame or a file. Rows that it has learnt before count once, and those with
        no reward yet are left for later. Options name the feedback's columns, as for a log.
        """
        from recbandit.serving.learning import Lesson  # The readers take a while to import.

        given = {"feedback": feedback, "items": items, "retire": retire}
        return self._teach(
            Lesson.read(self.environment, self.policy.problem, self.record, given, options)
        )

    def _teach(self, lesson: "Lesson") -> "Learnt":
        lineage, is_accounted_for = self.lineage, self.lineage.accounts_for(self.policy)
        taught = lesson.teach(self.environment, self.policy, self.record)
        self.environment, self.policy, self.record, learnt = taught
        self.__post_init__()
        lineage.origin, lineage.state = "feedback", state_digest(self.policy) * is_accounted_for
        if lineage.folder:
            lineage.lessons.append(lesson)
        return learnt

    def save(self, where: Where | None = None, *, overwrite: bool = False) -> None:
        """Save it, all or nothing. By default it goes back where it was loaded from.

        It replaces its own earlier versions, and a policy that came straight from a run. If
        another writer has saved there meanwhile, it takes up their version, and learns again what
        `learn` has taught it. Any other policy is replaced only with `overwrite`.
        """
        folder = self.lineage.folder if where is None else output_location(where)
        if folder is None:
            raise InputError("this policy has not been saved before, so give it a folder")
        if (
            where is not None
            and self.lineage.folder
            and self.lineage.folder.parent.parent == folder
        ):
            folder = self.lineage.folder if Store(folder).exists() else folder  # Its sweep's.
        while True:
            try:
                return self._write(folder, overwrite)
            except Superseded:
                if not self._catch_up(folder):
                    raise

    def _write(self, folder: Location, overwrite: bool) -> None:
        policy, lineage = self.policy, self.lineage
        origin, snapshot = lineage.origin_now(policy), take_snapshot(policy, self.environment)
        if (name := policy_name(policy)).startswith("__main__:"):
            log.warning("Only a program that defines %s can load it; move it to a module", name)
        carried = (self.code or code_of(policy), self.files or files_of(policy), self.record)
        parts = PolicyParts(self.environment, policy, *carried)
        files = pack_policy(parts, policy.problem, snapshot, origin)
        lineage.revisions.add(digest(files[POLICY_FOLDER.manifest]))
        POLICY_FOLDER.write(folder, files, None if overwrite else lineage.check_replaces)
        self.lineage = Lineage(origin, state_digest(policy), lineage.revisions, folder)

    def _catch_up(self, folder: Location) -> bool:
        """Become the folder's version plus this one's lessons, if that would lose nothing."""
        lineage = self.lineage
        if not (folder == lineage.folder and lineage.accounts_for(self.policy)):
            return False
        theirs = load_policy(folder)
        if _identity(theirs) != _identity(self):
            return False
        for lesson in lineage.lessons:
            theirs._teach(lesson)
        vars(self).update(vars(theirs))
        return True


def _identity(trained: TrainedPolicy) -> tuple[Any, ...]:
    """What all versions of one policy share."""
    env, policy = trained.environment, trained.policy
    return policy_name(policy), repr(policy).partition("(")[2], env.feature_names, env.user_ids


def _audience(
    environment: Environment, user: Any, history: Any, contexts: Any, text: dict[str, Any]
) -> Audience:
    given = sum(source is not None for source in (user, history, contexts))
    if given > 1 or (environment.feature_names and not given):
        raise InputError("give one of user, history and contexts, to say who is asking")
    if history is None and contexts is None:
        return known_users(environment, user)
    from recbandit.serving import new_users  # The readers take a while to import.

    if history is not None:
        return new_users.from_histories(environment, history, text)
    if not environment.feature_names:
        raise InputError("this environment has no contexts; all users get the same arms")
    return new_users.from_contexts(environment, contexts, text)


def load_policy(where: Where) -> TrainedPolicy:
    """Open a saved policy, or the winner of a sweep's folder. It needs neither Ray nor torch."""

    def read(stored: Stored) -> TrainedPolicy:
        parts = read_policy(stored)
        return TrainedPolicy(*parts, Lineage.of(parts.policy, origin_of(stored), stored))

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
