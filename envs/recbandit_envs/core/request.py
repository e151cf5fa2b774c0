"""What a policy is told when it must choose."""

from typing import NamedTuple

from recbandit_envs.core.arrays import Floats, Mask

UNKNOWN_USER = -1


class Request(NamedTuple):
    """One visit by one user."""

    user: int
    """The user's position in `Problem.user_ids`, or -1 if the user is unknown."""
    context: Floats
    """A value for each feature. It is empty where users have no features."""
    open_arms: Mask
    """For each arm, whether it may be shown to this user now."""
