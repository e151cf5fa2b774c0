"""A log's context columns as features: a number stays one, and text gives one for each category."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.real_log import BLOCK_ROWS, NO_CATEGORY, LoggedRows
from recbandit_envs.files.cells import is_number, normalise_text
from recbandit_envs.files.lists import list_in
from recbandit_envs.files.raw import RawRows
from recbandit_envs.files.rows import Column

MOST_CATEGORIES = 50
INDICATOR_VARIANCE = 0.25
"""Scaled by its own small variance, a rare category would outweigh every other feature."""


def holds_numbers(rows: RawRows, role: str) -> bool:
    """Whether most of the first cells that are filled in are numbers."""
    if pa.types.is_dictionary(rows.arrays[role].type):
        return False
    first = rows.head(1000).present(role).texts(role)
    if not (filled := [text for text in first if text]):
        distinct = rows.present(role).columns[role].distinct[:1000].to_pylist()
        filled = [text for text in distinct if text]
    return 2 * sum(map(is_number, filled)) > len(filled)


def check_category(rows: RawRows, role: str) -> None:
    """A vector in each cell would become as many categories as there are rows."""
    for row, text in enumerate(rows.head(10).text(role).texts(role)):
        if (found := list_in(text)) and (text.startswith('{"') or all(map(is_number, found))):
            rows.refuse(role, row, "holds several values; give each its own column")


class Categories(NamedTuple):
    """One text column's commonest values. Spellings that differ only in case are one."""

    names: list[str]
    """Of its features, as `column=value`."""
    features: dict[str, int]
    """Their positions, by the value's normalised text."""
    left_out: int

    @staticmethod
    def of(name: str, spelt: Counter[str], first_feature: int) -> "Categories":
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for text, count in sorted(spelt.items(), key=lambda pair: (-pair[1], pair[0])):
            if key := normalise_text(text):
                counts[key] += count
                spellings.setdefault(key, text)
        kept = sorted(sorted(counts, key=lambda key: (-counts[key], key))[:MOST_CATEGORIES])
        features = {key: first_feature + place for place, key in enumerate(kept)}
        names = [f"{name}={spellings[key]}" for key in kept]
        return Categories(names, features, len(counts) - len(kept))

    def encode(self, block: Column) -> Ints:
        texts = block.distinct.to_pylist()
        codes = [self.features.get(normalise_text(text), NO_CATEGORY) for text in texts]
        return np.array(codes, np.uint16)[block.codes]


def fill_gaps(numbers: Array) -> int:
    """Give each missing number its column's mean, and say how many there were."""
    blocks = [numbers[start : start + BLOCK_ROWS] for start in range(0, len(numbers), BLOCK_ROWS)]
    gaps = sum(np.isnan(block).sum(axis=0) for block in blocks if np.isnan(block).any())
    if np.any(gaps):
        sums = sum(np.nansum(block, axis=0, dtype=np.float64) for block in blocks)
        means = sums / np.maximum(len(numbers) - gaps, 1)
        for block in blocks:
            np.copyto(block, means, "same_kind", np.isnan(block))
    return int(np.sum(gaps))


def context_moments(rows: LoggedRows, feature_names: Sequence[str]) -> Floats:
    """2 x features: the means and the variances, over all rows."""
    features, count = len(feature_names), len(rows.arms)
    origin, sums = rows.contexts(slice(1), features)[0], np.zeros((2, features))
    for start in range(0, count, BLOCK_ROWS):
        offsets = rows.contexts(slice(start, start + BLOCK_ROWS), features) - origin
        sums += np.ones(len(offsets)) @ offsets, np.einsum("ij,ij->j", offsets, offsets)
    means, squares = sums / count
    variances = (squares - means**2).clip(0)
    is_indicator = np.array(["=" in name for name in feature_names], bool) & (variances <= 0.25)
    return np.array([origin + means, np.where(is_indicator, INDICATOR_VARIANCE, variances)])
