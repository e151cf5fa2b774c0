"""Teaching a policy the history before its first step."""

from contextlib import suppress

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_tuning.policies.built_in import BuiltInPolicy, traits
from recbandit_tuning.policies.methods import saves_itself
from recbandit_tuning.policies.parameters import PARAMETERS, parameters_of
from recbandit_tuning.policies.pickling import dump_attributes, load_attributes
from recbandit_tuning.policies.policy import AnyPolicy, Policy, begin, same_settings
from recbandit_tuning.policies.replay import replay

MOST_KEPT_BYTES = 2**27
"""Of warm starts. A sweep comes back to a configuration for its fresh seeds."""


def starts_warm(policy: Policy) -> bool:
    """A policy of a user's may have its own `warm_start` that is not a flag."""
    return parameters_of(policy).get("warm_start") is True


def learns_from_history(policy: Policy) -> bool:
    """Whether real ratings alone can train it."""
    return starts_warm(policy) or traits(policy).trains_on_history


def trained_on_history(policy: AnyPolicy, problem: Problem) -> AnyPolicy:
    """A new policy with the same settings, which has learnt the history and nothing else."""
    twin = begin(same_settings(policy), problem, 0)
    _teach_history(twin)
    return twin


class WarmStarter:
    """For one problem. A configuration learns the history once, and each seed gets a copy."""

    def __init__(self) -> None:
        self._snapshots: dict[str, dict[str, Array]] = {}
        """Of built-in bandits, by their settings, oldest first."""
        self._pickles: tuple[type, bytes, bytes] | None = None
        """Of the latest policy of a user's: its class, and its attributes before and after."""

    def __call__(self, policy: Policy) -> None:
        """`policy` has just begun."""
        if not (policy.problem.history and starts_warm(policy)):
            return
        if traits(policy).trains_on_history:
            policy.restore(self._snapshot(policy))
        elif isinstance(policy, BuiltInPolicy) or not (start := _whole_state(policy)):
            _teach_history(policy)  # An agent's model of the history is kept by `learnt_tastes`.
        elif self._pickles and self._pickles[:2] == (type(policy), start):
            parameters = vars(policy)[PARAMETERS]
            load_attributes(policy, self._pickles[2])
            vars(policy)[PARAMETERS] = parameters  # A copy would change the next seed's pickle.
        else:
            before = _position(policy.rng)
            _teach_history(policy)
            # It is taught again if it drew numbers, or keeps what it learnt somewhere else.
            taught = _whole_state(policy) if _position(policy.rng) == before else None
            self._pickles = (type(policy), start, taught) if taught and taught != start else None

    def _snapshot(self, policy: Policy) -> dict[str, Array]:
        held, name = self._snapshots, repr(policy)
        if name not in held:
            held[name] = trained_on_history(policy, policy.problem).snapshot()
            while len(held) > 1 and _size(held) > MOST_KEPT_BYTES:
                del held[next(iter(held))]
        return held[name]


def _size(snapshots: dict[str, dict[str, Array]]) -> int:
    return sum(array.nbytes for snapshot in snapshots.values() for array in snapshot.values())


def _whole_state(policy: Policy) -> bytes | None:
    """None if its attributes cannot all be pickled, or may not be all that it learns."""
    if saves_itself(policy):
        return None
    with suppress(InputError):
        return dump_attributes(policy)
    return None


def _position(rng: np.random.Generator) -> str:
    """Changes when it draws or spawns."""
    return repr((rng.bit_generator.state, rng.bit_generator.seed_seq))


def _teach_history(policy: Policy) -> None:
    if (history := policy.problem.history) is None:
        return
    if isinstance(policy, BuiltInPolicy):
        policy.learn_history(history)
    else:
        replay(policy, history)
