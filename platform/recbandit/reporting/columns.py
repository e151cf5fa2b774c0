"""The names of the columns of results, which the terminal, the files and MLflow share."""

from collections.abc import Mapping
from typing import Any

from recbandit_tuning.artifacts.parameter_files import with_paths_as_text
from recbandit_tuning.conditions import CONDITIONS
from recbandit_tuning.evaluation.measures import METRICS

BEFORE_PARAMETERS = ("environment", *CONDITIONS, "rank", "policy", "label", "seeds")
OUTCOME = ("verdict", "seconds", "status", "error", "key")


def with_bounds(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def comparisons(objective_metric: str) -> tuple[str, ...]:
    """The figures of a trial that change with the rest of its sweep, apart from its rank."""
    names = ("vs_baseline", f"fresh_{objective_metric}", "real_reward")
    return tuple(column for name in names for column in with_bounds(name))


def parameter_columns(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's parameters by column. One called `rank`, like a column, becomes `policy.rank`."""
    return {
        f"policy.{k}" if k in _TAKEN else k: v for k, v in with_paths_as_text(parameters).items()
    }


_TAKEN = {*BEFORE_PARAMETERS, *METRICS, *OUTCOME, "steps_asked"}
_TAKEN |= {name for metric in METRICS for name in comparisons(metric)}
