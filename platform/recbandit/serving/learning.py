"""Teaching a served policy: changes to its items, and then real feedback."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from recbandit.serving.audience import as_ids
from recbandit.serving.feedback import Feedback
from recbandit.serving.feedback_reader import FeedbackReader
from recbandit.serving.item_changes import ItemChanges
from recbandit.serving.new_users import as_table
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.datasets.item_lists import read_item_list
from recbandit_envs.datasets.logs import LogColumns
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord
from recbandit_tuning.policies.growth import with_more_arms
from recbandit_tuning.policies.methods import method
from recbandit_tuning.policies.policy import Policy


class Learnt(NamedTuple):
    """What a call of `learn` did, in rows and in items."""

    rows: int = 0
    repeated: int = 0
    """Rows that had been learnt before."""
    waiting: int = 0
    """Rows that have no reward yet."""
    strangers: int = 0
    """Of the rows learnt, those that had no context and no known user, where that matters."""
    added: int = 0
    """Items that are new, or open again."""
    retired: int = 0


class Taught(NamedTuple):
    environment: Environment
    policy: Policy
    record: FeedbackRecord
    learnt: Learnt


@dataclass(frozen=True)
class Lesson:
    """It goes by ids, so it can be given again to a version that another writer has saved."""

    changes: ItemChanges | None
    feedback: Feedback | None

    @classmethod
    def read(
        cls,
        environment: Environment,
        problem: Problem,
        record: FeedbackRecord,
        given: dict[str, Any],
        options: Any,
    ) -> Self:
        """`given` has the arguments of `TrainedPolicy.learn`."""
        columns, changes, feedback = LogColumns.parse(options, "learn"), None, None
        if all(value is None for value in given.values()):
            raise InputError("give feedback, a list of items, or items to retire")
        if given["items"] is not None or given["retire"] is not None:
            items, retire = given["items"], given["retire"]
            dialect = columns if given["feedback"] is None else columns.with_columns()
            listed = (
                None if items is None else read_item_list([as_table(items)], environment, dialect)
            )
            retired = [] if retire is None else as_ids(retire)
            changes = ItemChanges.of(listed, retired, environment, str(record.item_list))
            environment = changes.applied(environment)
        if given["feedback"] is not None:
            feedback = FeedbackReader(environment, problem, columns).read(
                as_table(given["feedback"])
            )
        return cls(changes, feedback)

    def teach(self, environment: Environment, policy: Policy, record: FeedbackRecord) -> Taught:
        learnt = Learnt()
        if changes := self.changes:
            before = environment.open_arms[-1]
            environment = changes.applied(environment)
            if len(environment.arm_ids) > len(before):
                problem = Problem.of(environment, policy.problem.steps, policy.problem.slate)
                policy = with_more_arms(policy, problem)
            retired = int(np.count_nonzero(before & ~environment.open_arms[-1, : len(before)]))
            added = int(environment.open_arms[-1].sum() - before.sum()) + retired
            learnt = Learnt(added=added, retired=retired)
            record = record._replace(item_list=np.array(changes.digest or record.item_list))
        if feedback := self.feedback:
            new, keys = feedback.unlearnt(record)
            for log in feedback.logs(new, environment):
                method(policy, "learn")(log)
            users, arms = feedback.rows.users[new], feedback.arms_in(environment)[new]
            is_known = users != UNKNOWN_USER
            closes = is_known & bool(environment.visits)
            record = record.with_rows(keys, users[closes], arms[closes])
            lacks_context = bool(environment.feature_names) and not feedback.rows.contexts.size
            learnt = learnt._replace(
                rows=len(new),
                repeated=len(feedback.rows.keys) - len(new),
                waiting=feedback.waiting,
                strangers=int(np.count_nonzero(~is_known)) * lacks_context,
            )
        return Taught(environment, policy, record, learnt)
