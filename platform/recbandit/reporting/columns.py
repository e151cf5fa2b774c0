"""The names of the columns of results, which the terminal, the files and MLflow share."""

from collections.abc import Mapping
from typing import Any

from recbandit_tuning.artifacts.parameter_files import with_paths_as_text
from recbandit_tuning.conditions import CONDITIONS
from recbandit_tuning.evaluation.measures import (
    LOG_METRICS,
    LOGGED_REWARD,
    METRICS,
    REGRET,
    Objective,
)

BEFORE_PARAMETERS = ("environment", *CONDITIONS, "rank", "policy", "label", "seeds")
OUTCOME = ("verdict", "seconds", "status", "error", "key")


def with_bounds(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def metrics(objective: Objective) -> tuple[str, ...]:
    return LOG_METRICS if objective.on_log else METRICS


def comparisons(objective: Objective) -> tuple[str, ...]:
    """The figures of a trial that change with the rest of its sweep, apart from its rank."""
    if objective.on_log:
        bounded = ("vs_baseline", "real_reward", "real_gain", "vs_logged", "fresh_doubly_robust")
        plain = ("fresh_logged_reward", "fresh_effective_rows", "fresh_mean_weight")
        return (*(column for name in bounded for column in with_bounds(name)), *plain)
    fresh = (f"fresh_{objective.metric}", "fresh_reward", "fresh_gain")
    names = ("vs_baseline", *fresh, "real_reward", "real_gain")
    return tuple(column for name in names for column in with_bounds(name))


def parameter_columns(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's parameters by column. One called `rank`, like a column, becomes `policy.rank`."""
    return {
        f"policy.{k}" if k in _TAKEN else k: v for k, v in with_paths_as_text(parameters).items()
    }


_TAKEN = {*BEFORE_PARAMETERS, *METRICS, *LOG_METRICS, *OUTCOME, "steps_asked"}
_TAKEN |= {*comparisons(REGRET), *comparisons(LOGGED_REWARD)}
