"""The conditions under which a policy is evaluated.

A field of `Conditions` is all that a new one needs to become an option of `run`, a grid in a spec,
a column of the results and a parameter in MLflow. This module imports only the standard library,
so that `--help` can use it and stay quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

DEFAULT_SEEDS = 10
MAX_SEEDS = 100_000


class Condition(NamedTuple):
    """A whole number from 1 to `most`."""

    default: int
    most: int
    help: str
    phrase: str
    """How a sentence gives the value."""
    slug: str
    """How a file name gives it."""


def _condition(*about: Any) -> Any:
    condition = Condition(*about)
    return field(default=condition.default, metadata={"about": condition})


@dataclass(frozen=True)
class Conditions:
    steps: int = _condition(
        100_000,
        10**10,
        "Steps in a run: by default 100,000, or all of a log's rows.",
        "{:,} {unit}",
        "{}",
    )
    update_every: int = _condition(
        1, 10**7, "Steps between deliveries of feedback.", "updating every {:,}", "every-{}"
    )
    slate: int = _condition(
        1, 1000, "Different arms shown in a step.", "slates of {:,}", "slate-{}"
    )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From the conditions among `values`. One that is missing takes its default."""
        return cls(**{name: values[name] for name in CONDITIONS if name in values})

    def __str__(self) -> str:
        return self.described("steps")

    def described(self, unit: str) -> str:
        """`unit` is what `steps` counts."""
        return ", ".join(about.phrase.format(value, unit=unit) for about, value in self._notable())

    @property
    def slug(self) -> str:
        return "-".join(about.slug.format(value) for about, value in self._notable())

    def _notable(self) -> list[tuple[Condition, int]]:
        """The steps, and whatever else is not at its default."""
        return [
            (CONDITIONS[name], value)
            for name, value in vars(self).items()
            if name == "steps" or value != CONDITIONS[name].default
        ]


CONDITIONS: dict[str, Condition] = {f.name: f.metadata["about"] for f in fields(Conditions)}
