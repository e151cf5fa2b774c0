"""A summary row's figures as text. A heading is its column's name, in every table."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from recbandit.reporting import words
from recbandit_tuning.evaluation.measures import Objective


class Metric(NamedTuple):
    meaning: str
    text: Callable[[float], str] = words.reward
    is_signed: bool = False


_TOTAL, _COUNT = "{:,.1f}".format, "{:,.0f}".format
GLOSSARY = {
    "fresh_gain": Metric(
        "Reward a step less the baseline's, in simulation, on fresh seeds.", is_signed=True
    ),
    "real_gain": Metric("Real reward less the baseline's.", is_signed=True),
    "vs_logged": Metric("Real reward less the logging policy's.", is_signed=True),
    "fresh_reward": Metric("Reward a step in simulation, on fresh seeds."),
    "real_reward": Metric(
        "Reward a step on what users really did: their held-out feedback, or a log's rows. "
        "Users differ more than policies do, so two of these can overlap when a gain is clear."
    ),
    "fresh_regret": Metric("Regret on fresh seeds.", _TOTAL),
    "fresh_doubly_robust": Metric("The doubly robust estimate, on the rows that judge."),
    "fresh_effective_rows": Metric("The effective rows among those that judge.", _COUNT),
    "fresh_mean_weight": Metric(
        "It is near 1 if the propensities are right and the log has the policy's choices.",
        "{:.2f}".format,
    ),
    "regret": Metric(
        "The reward lost over a run, against an oracle that always shows the best item. "
        "Less is better.",
        _TOTAL,
    ),
    "vs_baseline": Metric("Regret less the baseline's.", _TOTAL, is_signed=True),
    "mean_reward": Metric("Reward a step over a run, or a row over the whole of a log."),
    "final_reward": Metric("Reward a step over the last tenth of a run."),
    "doubly_robust": Metric("A second estimate of a log's reward, helped by a model of it."),
    "effective_rows": Metric(
        "A log's row counts as far as the policy would have shown the same item. "
        "This many rows of equal weight would say as much.",
        _COUNT,
    ),
}


class Cell(NamedTuple):
    value: str = ""
    interval: str = ""

    def __str__(self) -> str:
        return " ".join(self).strip()


def heading(name: str) -> str:
    return name.replace("_", " ")


def of_finalists(objective: Objective, rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The figures that a verdict rests on."""
    names = ["fresh_gain", "real_gain", "fresh_reward", "real_reward", "fresh_regret"]
    if objective.on_log:
        names = ["vs_logged", "real_gain", "real_reward", "fresh_doubly_robust"]
        names += ["fresh_effective_rows", "fresh_mean_weight"]
    present = {name for row in rows for name in row}
    return [name for name in names if name in present]


def of_trials(objective: Objective) -> list[str]:
    """The figures that every trial has, from its first seeds."""
    if objective.on_log:
        return ["mean_reward", "doubly_robust", "effective_rows"]
    return ["regret", "vs_baseline", "mean_reward", "final_reward"]


def cell(row: Mapping[str, Any], name: str) -> Cell:
    if (mean := row.get(name)) is None:
        return Cell()
    metric, stem = GLOSSARY[name], name.removeprefix("mean_")
    low, high = row.get(f"{stem}_low", math.nan), row.get(f"{stem}_high", math.nan)
    value = f"{'+' if metric.is_signed and mean > 0 else ''}{metric.text(mean)}"
    if not low < high:
        return Cell(value)
    if "logged_reward" in row:  # A log's intervals are not symmetric.
        return Cell(value, words.ends(low, high))
    return Cell(value, f"\N{PLUS-MINUS SIGN} {metric.text(high - mean)}")
