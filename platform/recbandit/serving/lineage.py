"""What a trained policy may be saved over, so that real feedback is never lost unasked."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.folders import Stored
from recbandit_envs.core.location import Location
from recbandit_tuning.artifacts.policy_folder import Origin, origin_of
from recbandit_tuning.artifacts.snapshots import state_digest
from recbandit_tuning.policies.policy import Policy

if TYPE_CHECKING:
    from recbandit.serving.learning import Lesson


class Superseded(InputError):
    """A folder holds a policy that knows something that this one does not."""


@dataclass
class Lineage:
    """Where a policy in memory has come from."""

    origin: Origin = "feedback"
    state: str = ""
    """Its state's digest after its lessons. Any other state has learnt from its owner directly."""
    revisions: set[str] = field(default_factory=set)
    """The saved versions that it was loaded from or has written, and so knows all of."""
    folder: Location | None = None
    """Where it was last loaded from or saved."""
    lessons: list["Lesson"] = field(default_factory=list)
    """What `learn` has taught it since."""

    @classmethod
    def of(cls, policy: Policy, origin: Origin, stored: Stored | None = None) -> "Lineage":
        if stored is None:
            return cls(origin, state_digest(policy))
        return cls(origin, state_digest(policy), {stored.revision}, stored.folder)

    def accounts_for(self, policy: Policy) -> bool:
        """Whether its lessons are all that it has learnt since."""
        return bool(self.state) and self.state == state_digest(policy)

    def origin_now(self, policy: Policy) -> Origin:
        return self.origin if self.accounts_for(policy) else "feedback"

    def check_replaces(self, folder: Location, old: Stored | None) -> bool:
        """Refuse to replace `old`, unless it is an earlier self or came straight from a run."""
        if old and (old.revision in self.revisions or origin_of(old) == "run"):
            return old.revision not in self.revisions
        held = f"another {old.record['policy']} policy" if old else "a damaged policy"
        is_sweeps = old and origin_of(old) == "sweep"
        why = "is a sweep's" if is_sweeps else "may have learnt from real feedback"
        raise Superseded(
            f"{folder} holds {held}, which {why}; choose a new folder, or replace it with "
            "--overwrite (in Python, overwrite=True)"
        )
