"""What each command prints, apart from those about sweeps."""

import csv
import json
import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from recbandit.cli.text import say, table
from recbandit.reporting import words
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import ReferenceLevels
from recbandit_envs.core.home import output_location
from recbandit_envs.world.environment import Environment
from recbandit_tuning.conditions import Conditions

if TYPE_CHECKING:
    from recbandit.runs import RunResult
    from recbandit.serving.learning import Learnt
    from recbandit.serving.trained import Recommendations
    from recbandit_tuning.evaluation.tallies import Tally


def overview(environment: Environment) -> None:
    facts = environment.describe()
    is_first = environment.visits and not environment.has_timeline
    headroom = words.headroom(facts, "at a first visit" if is_first else "a step")
    say(words.sizes(facts), headroom, words.fidelity(facts), *words.remarks(facts))


def details(environment: Environment) -> None:
    """The top arms, some users, and the data's ratings beside the simulated ones."""
    names, facts = np.array(environment.feature_names), environment.facts
    counts = facts.get("arm_ratings")
    arms = (
        np.argsort(np.negative(counts), kind="stable")
        if counts
        else range(len(environment.arm_ids))
    )
    rows = [
        {
            "arm": environment.arm_ids[arm],
            "title": environment.arm_titles[arm][:50]
            * (environment.arm_titles != environment.arm_ids),
            "rows" if environment.is_log else "ratings": f"{counts[arm]:,}" if counts else "",
            "features": ", ".join(_tags(environment, arm)[:6]),
        }
        for arm in arms[:10]
    ]
    say("")
    table(rows, left=("arm", "title", "features"))

    if environment.is_contextual and environment.feature_names:
        users = []
        for user, context in zip(environment.user_ids[:5], environment.contexts, strict=False):
            largest = np.argsort(-abs(context), kind="stable")[:5]
            values = ", ".join(f"{names[feature]} {context[feature]:.4g}" for feature in largest)
            users.append({"user": user, "largest features": values})
        say("")
        table(users, left=("user", "largest features"))

    sides = {"data": facts.get("data_ratings"), "simulated": facts.get("simulated_ratings")}
    shares = {k: dict(zip(v["levels"], v["shares"], strict=True)) for k, v in sides.items() if v}
    levels = sorted({level for side in shares.values() for level in side})
    if len(levels) <= 64:
        bars = [
            {"rating": f"{level:.4g}"}
            | {name: _bar(side.get(level)) for name, side in shares.items()}
            for level in levels
        ]
        say("")
        table(bars, left=("data", "simulated"))


def _tags(environment: Environment, arm: int) -> list[str]:
    """A learnt vector says nothing to a reader, so the item's tags stand in for it."""
    if environment.embedding and (items := environment.catalogue):
        _, tags = items.entries(np.array([items.positions[environment.arm_ids[arm]]]))
        return [items.feature_names[tag] for tag in tags]
    return [environment.feature_names[at] for at in np.flatnonzero(environment.arm_features[arm])]


def plot_ratings(environment: Environment, file: str) -> None:
    from recbandit.reporting import drawing, figures

    if (kind := file.rpartition(".")[2].lower()) not in ("png", "pdf"):
        raise InputError(f"--plot {file}: the name must end in .png or .pdf")
    with drawing.style():
        output_location(file).write(drawing.encode(figures.ratings(environment.facts))[kind])


def run(result: "RunResult") -> None:
    from recbandit.reporting.cells import cell
    from recbandit_envs.world.reference import TIMELINE_STEPS, reference_levels

    about, environment = result.configuration, result.parts.environment
    conditions, unit = Conditions.of(about), "rows" if result.tallies else "steps"
    say(
        f"{about['policy']} on {about['environment']}, {conditions.described(unit)}, "
        f"{words.counted(about['seeds'], 'seed')} ({result.seconds:.2f} s)"
    )
    if result.tallies:
        _estimates(result.tallies["all"], len(environment.arm_ids))
        return
    facts: ReferenceLevels = environment.facts
    built_with = environment.has_timeline and min(environment.facts["pass_steps"], TIMELINE_STEPS)
    if conditions.slate > 1 or (environment.has_passes and conditions.steps != built_with):
        facts = reference_levels(environment, conditions.slate, conditions.steps)
    best = "order" if environment.has_passes else "slate" if conditions.slate > 1 else "arm"
    levels = {
        "random": facts["random"],
        f"best {best}": facts["best_arm"],
        "oracle": facts["oracle"],
    }
    listed = ", ".join(f"{name} {words.reward(level)}" for name, level in levels.items())
    say(
        f"regret        {cell(result.metrics, 'regret')}",
        f"mean reward   {cell(result.metrics, 'mean_reward')}   ({listed})",
        f"final reward  {words.reward(result.final_reward)}",
    )
    if "steps_asked" in about:
        say(f"A run ends after one pass over the users: here, {conditions.steps:,} steps.")
    if warning := words.failed_fidelity(environment.describe()):
        say(warning)


def _estimates(tally: "Tally", arms: int) -> None:
    gain = tally.gain
    say(
        f"mean reward      {words.bounds(*tally.self_normalised.estimate)}",
        f"doubly robust    {words.bounds(*tally.doubly_robust.estimate)}",
        f"logged reward    {words.bounds(*tally.logged.estimate)}",
        f"effective rows   {tally.effective_rows:,.0f} of {tally.rows:,}",
        *words.weight_warnings(tally),
    )
    if tally.is_estimable and not tally.is_overweight and (gain.is_positive or gain.is_negative):
        say(f"It earns {words.gain(gain, 'the logging policy')}.")
    elif tally.coverage < 1 or (tally.is_estimable and tally.is_overweight):
        say("The log cannot tell it from the logging policy.")
    else:
        gap, growth = tally.growth_to_tell(tally.logged)
        rows = tally.rows * growth if tally.is_estimable else tally.uniform_rows_to_tell(arms)
        if rows > tally.rows:
            advice = f"About {words.roughly(rows)} rows would show a gap of {words.reward(gap)}."
            say(f"The log is too small to tell it from the logging policy. {advice}")
        else:
            say(f"It earns what the logging policy does: {words.bounds(*gain, '+')}.")


def policies() -> None:
    from recbandit_tuning.policies.parameters import parameters_of, schema
    from recbandit_tuning.registry import BUILT_IN, policy_class

    for name in BUILT_IN:
        kind = policy_class(name)
        say(f"{name}: {(kind.__doc__ or '').splitlines()[0]}")
        for parameter, default in parameters_of(kind()).items():
            setting = f"{parameter} = {json.dumps(default).strip(chr(34))}"
            say(f"    {setting:<26}{schema(kind).model_fields[parameter].description}")
    say("module:Class: A subclass of recbandit.Policy of your own.")


def learnt(counts: "Learnt") -> None:
    remarks = {
        "repeated": "Rows that it had learnt before: {:,}.",
        "waiting": "Rows that have no reward yet: {:,}.",
        "strangers": "Rows of unknown users, who were taken for typical ones: {:,}.",
        "added": "Items added: {:,}.",
        "retired": "Items retired: {:,}.",
    }
    said = (
        text.format(count) for name, text in remarks.items() if (count := getattr(counts, name))
    )
    say(" ".join([f"Rows learnt: {counts.rows:,}.", *said]))


def recommendations(found: "Recommendations", form: str) -> None:
    rows = [dict(zip(found.columns, row, strict=True)) for row in found.rows]
    if form == "json":
        # JSON has no infinity, which a policy may give an arm that it has not tried.
        rows = [row if math.isfinite(row["score"]) else row | {"score": None} for row in rows]
        print(json.dumps(rows, indent=2, ensure_ascii=False))
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(found.columns)
        writer.writerows(map(words.spreadsheet_text, row.values()) for row in rows)
    else:
        cells = [{k: f"{v:.4g}" if isinstance(v, float) else v for k, v in r.items()} for r in rows]
        table(cells, left=("user", "arm", "title", "request"))


def _bar(share: float | None) -> str:
    return "" if share is None else f"{share:6.1%} {'#' * round(50 * share)}"
