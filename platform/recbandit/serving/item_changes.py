"""Adding items to a served policy's environment, and retiring them. Arms never move or go."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.recipe import check_size
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.catalogue import Catalogue
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.datasets.item_lists import ItemList
from recbandit_envs.files.cells import normalise_text
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import UnknownReward

NEVER = np.iinfo(np.int32).max


class ItemChanges(NamedTuple):
    listed: ItemList | None
    retired: list[str]

    @property
    def digest(self) -> str:
        return digest(sorted(self.listed.ids)) if self.listed else ""

    @classmethod
    def of(
        cls, listed: ItemList | None, retired: list[str], environment: Environment, latest: str
    ) -> "ItemChanges":
        """A list with most of the open items is the whole catalogue, and retires the rest.

        The `latest` list, given again, retires nothing, since what it added may now be most.
        """
        changes, ids = cls(listed, retired), set(listed.ids if listed else ())
        are_open = list(compress(environment.arm_ids, environment.open_arms[-1]))
        unlisted = [item for item in are_open if item not in ids]
        is_whole = 2 * len(unlisted) < len(are_open) and changes.digest != latest
        return cls(listed, retired + unlisted) if is_whole else changes

    def applied(self, environment: Environment) -> Environment:
        env = _with_new(environment, self.listed) if self.listed else environment
        is_open = env.open_arms[-1].copy()
        if self.listed:
            is_open[[env.arm_rows[item] for item in self.listed.ids]] = True
            titles = dict(zip(self.listed.ids, self.listed.titles, strict=True))
            named = zip(env.arm_ids, env.arm_titles, strict=True)
            env = replace(env, arm_titles=[titles.get(item) or title for item, title in named])
        for item in self.retired:
            if item not in env.arm_rows:
                example = f"{env.arm_ids[0]!r:.60}"
                raise InputError(f"cannot retire {item!r:.60}: its items' ids look like {example}")
            is_open[env.arm_rows[item]] = False
        return replace(env, open_arms=np.vstack([env.open_arms[:-1], is_open]))


def _with_new(env: Environment, listed: ItemList) -> Environment:
    """Nothing is known of what a new item pays, so the environment can no longer be simulated."""
    rows = [row for row, item in enumerate(listed.ids) if item not in env.arm_rows]
    if not rows:
        return env
    check_size(len(env.arm_ids) + len(rows), len(env.feature_names))
    ids, tags = [listed.ids[row] for row in rows], [listed.tags[row] for row in rows]
    catalogue = env.catalogue and env.catalogue.with_items(
        (listed.ids[row], listed.titles[row] or listed.ids[row], listed.tags[row]) for row in rows
    )
    given = listed.features[rows]
    features = np.where(np.isnan(given), _from_tags(env, catalogue, ids, tags), given)
    opening = np.zeros((len(env.periods), len(rows)), bool)
    opening[-1] = True
    lifespans = env.lifespans and Lifespans(
        np.append(env.lifespans.arrivals, np.full(len(rows), len(env.periods) - 1)),
        np.append(env.lifespans.retirements, np.full(len(rows), NEVER)),
    )
    titles = [catalogue.titles[catalogue.positions[item]] for item in ids] if catalogue else ids
    return replace(
        env,
        arm_ids=env.arm_ids + ids,
        arm_titles=env.arm_titles + titles,
        arm_features=np.vstack([env.arm_features, features]),
        open_arms=np.hstack([env.open_arms, opening]),
        catalogue=catalogue,
        lifespans=lifespans,
        reward=UnknownReward.on(env.scale, env.reward.by_direction),
        log=None,
    )


def _from_tags(
    env: Environment, catalogue: Catalogue | None, ids: list[str], tags: list[list[str]]
) -> Floats:
    """Where features are learnt, an item is like the arms that share its tags, or like them all."""
    if catalogue is None:
        names = list(map(normalise_text, env.feature_names))
        return np.array([np.isin(names, list(map(normalise_text, each))) for each in tags], float)
    new, old = (
        catalogue.vectors(np.array([catalogue.positions[item] for item in items]))
        for items in (ids, env.arm_ids)
    )
    if env.embedding is None:
        return new
    typical = env.arm_features.mean(axis=0)
    by_tag = old.T @ (env.arm_features - typical) / (old.sum(axis=0)[:, None] + 1)
    return typical + new @ by_tag / new.sum(axis=1, keepdims=True).clip(1)
