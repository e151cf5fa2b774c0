"""Choosing, among free tags, features that tell items apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pydantic import Field

from recbandit_envs.building.recipe import MAX_FEATURES
from recbandit_envs.core.options import Names, Options
from recbandit_envs.datasets.items import NO_TAG
from recbandit_envs.files.cells import folded

FEW_ITEMS = 20
"""Among fewer items than this, a tag that all of them have may be chance."""


class TagOptions(Options):
    features: int = Field(50, ge=1, le=MAX_FEATURES)
    tags_per_item: int | None = Field(None, ge=1)
    max_prevalence: float | None = Field(None, gt=0, le=1)
    exclude_tags: Names

    def choose_tags(
        self, tagged: Iterable[tuple[str, str, float]]
    ) -> tuple[dict[str, list[str]], list[str]]:
        """From (item, tag, weight), each item's features, and notes on what was left out."""
        weights: dict[str, Counter[str]] = defaultdict(Counter)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        excluded = {*NO_TAG, *map(folded, self.exclude_tags)}
        for item, tag, weight in tagged:
            if (key := folded(tag)) not in excluded and weight > 0:
                weights[item][key] += weight  # type: ignore[assignment]
                spellings[key][tag.strip()] += 1

        # A vocabulary that fits is taken for genres, and kept nearly whole.
        free = len(spellings) > self.features
        cap = self.max_prevalence or (0.5 if free else 0.9 if len(weights) >= FEW_ITEMS else 1.0)
        per_item = self.tags_per_item or (10 if free else None)
        prevalence = Counter(tag for tags in weights.values() for tag in tags)
        common = {tag for tag, count in prevalence.items() if count > cap * len(weights)}
        leading = {
            item: [tag for tag in _ranked(tags) if tag not in common][:per_item]
            for item, tags in weights.items()
        }
        used = _ranked(Counter(tag for tags in leading.values() for tag in tags))
        names = {tag: _ranked(spellings[tag])[0] for tag in used[: self.features]}

        notes = []
        if common:
            listed = ", ".join(sorted(common)[:10])
            notes.append(f"Tags on over {cap:.0%} of items are left out: {listed}.")
        if free:
            notes.append(f"The features are the {len(names)} commonest of {len(spellings):,} tags.")
        chosen = {item: [names[t] for t in tags if t in names] for item, tags in leading.items()}
        return chosen, notes


def _ranked(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda tag: (-counts[tag], tag))
