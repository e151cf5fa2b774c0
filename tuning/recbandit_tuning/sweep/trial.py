"""A trial is one configuration of a policy, in one setting."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from recbandit_envs.core.digests import digest
from recbandit_tuning.conditions import Conditions

FIRST_FRESH_SEED = 1_000_000
"""Each policy's best configuration runs again from this seed on, far above any that chose it."""


class Setting(NamedTuple):
    """What trials must share to be ranked together."""

    environment: str
    conditions: Conditions

    def __str__(self) -> str:
        return f"{self.environment}, {self.conditions}"

    @property
    def slug(self) -> str:
        return f"{slug(self.environment)}-{self.conditions.slug}"


@dataclass(frozen=True)
class Trial:
    key: str
    """Names its results. It changes with anything that could change them."""
    setting: Setting
    policy: str
    label: str
    parameters: dict[str, Any]
    swept: list[str]
    """The parameters that take more than one value in its entry of the spec."""

    REAL: ClassVar[str] = "-real"

    @property
    def on_real_feedback(self) -> Self:
        """The same configuration, on the held-out ratings of its simulated environment."""
        return replace(self, key=self.key + self.REAL)

    @property
    def is_real_check(self) -> bool:
        return self.key.endswith(self.REAL)

    @property
    def is_users(self) -> bool:
        """Whether it runs a user's code."""
        return ":" in self.policy

    @property
    def environment(self) -> str:
        return self.setting.environment

    @property
    def identity(self) -> dict[str, Any]:
        """The setting, the policy and the label, as columns."""
        setting = {"environment": self.environment, **vars(self.setting.conditions)}
        return setting | {"policy": self.policy, "label": self.label}

    @property
    def choices(self) -> str:
        """The values of the swept parameters."""
        values = ((name, self.parameters[name]) for name in self.swept)
        return ", ".join(f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in values)

    @property
    def title(self) -> str:
        return f"{self.label} ({self.choices})" if self.swept else self.label

    def to_record(self) -> dict[str, Any]:
        return self.identity | {"key": self.key, "parameters": self.parameters, "swept": self.swept}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """A condition that is newer than the record takes its default."""
        own = {name: record[name] for name in ("key", "policy", "label", "parameters", "swept")}
        return cls(setting=Setting(record["environment"], Conditions.of(record)), **own)


def slug(name: str) -> str:
    """A file name for a user's text. Text that had to be changed gets a digest, to stay unique."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}".lstrip("-")
