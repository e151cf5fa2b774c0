"""What a sweep records of an environment, so that its report can be rebuilt without the data."""

from collections.abc import Collection
from typing import cast

from recbandit_envs.core.digests import digest
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.reference import best_slate_means, level_curves, reference_levels
from recbandit_envs.world.traffic import period_starts
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.simulation import within_a_pass
from recbandit_tuning.sweep.store import Overview

STRETCHES = 25
"""The levels of a pass are given for so many equal stretches of it."""


def overview_of(environment: Environment, asked: Collection[Conditions]) -> Overview:
    names = {"arm_titles": environment.arm_titles, "period_names": environment.periods}
    catalogue = environment.catalogue and environment.catalogue.ids
    ids = (environment.user_ids, environment.arm_ids, environment.feature_names, catalogue)
    if environment.is_log:
        return cast(
            Overview, {**environment.describe(), **names, "names_digest": digest(names, ids)}
        )
    by_slate = {
        str(slate): {**reference_levels(environment, slate), **_by_period(environment, slate)}
        for slate in sorted({each.slate for each in asked})
        if slate > 1 and not environment.has_passes
    }
    runs = {each: within_a_pass(environment, each) for each in asked if environment.has_passes}
    by_pass = {run.slug: _by_pass(environment, run, runs) for run in dict.fromkeys(runs.values())}
    more = {"names_digest": digest(names, ids), "by_slate": by_slate, "by_pass": by_pass}
    return cast(Overview, {**environment.describe(), **names, **more, **_by_period(environment, 1)})


def _by_pass(
    environment: Environment, run: Conditions, runs: dict[Conditions, Conditions]
) -> dict[str, object]:
    """`runs` has the conditions that ran, by those that were asked for."""
    levels = reference_levels(environment, run.slate, run.steps)
    ends = period_starts(run.steps, min(run.steps, STRETCHES))[1:]
    curves = level_curves(environment, run.slate, ends)
    curves.setdefault("random", [levels["random"]])
    cut_from = [asked.steps for asked in runs if runs[asked] == run != asked]
    return {**levels, "levels_by_period": curves, "cut_from": cut_from}


def _by_period(environment: Environment, slate: int) -> dict[str, object]:
    if environment.is_contextual:
        return {}
    expected = environment.expected_rewards(list(range(len(environment.periods))))
    levels = {
        "oracle": best_slate_means(expected, environment.open_arms, slate).tolist(),
        "random": expected.mean(axis=1, where=environment.open_arms).tolist(),
    }
    return {"best_by_period": expected.argmax(axis=1).tolist(), "levels_by_period": levels}
