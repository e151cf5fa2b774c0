"""Choosing which free-text tags become features, so that the features tell items apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pydantic import Field

from recbandit_envs.building.recipe import MAX_FEATURES
from recbandit_envs.core.options import Names, Options
from recbandit_envs.datasets.items import NO_TAG
from recbandit_envs.files.cells import normalise_text

FEW_ITEMS = 10
"""With fewer items than this, all may share a tag by chance, so a common genre is not dropped."""


class TagOptions(Options):
    features: int = Field(50, ge=1, le=MAX_FEATURES)
    tags_per_item: int | None = Field(None, ge=1)
    max_prevalence: float | None = Field(None, gt=0, le=1)
    exclude_tags: Names

    def choose_tags(
        self, tagged: Iterable[tuple[str, str, float]]
    ) -> tuple[dict[str, list[str]], frozenset[str], list[str]]:
        """Choose each item's features from (item, tag, weight) triples.

        Tags on more than `max_prevalence` of the tagged items are dropped. Each item keeps its
        `tags_per_item` heaviest tags. Of those, the `features` tags on the most items become the
        features, each under its commonest spelling.

        Returns the feature names by item id, the items whose tags were all left out, and notes.
        """
        weights: dict[str, Counter[str]] = defaultdict(Counter)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        excluded = {*NO_TAG, *map(normalise_text, self.exclude_tags)}
        unmet = {normalise_text(tag): tag for tag in self.exclude_tags}
        for item, tag, weight in tagged:
            unmet.pop(key := normalise_text(tag), None)
            if key not in excluded and weight > 0:
                weights[item][key] += weight  # type: ignore[assignment]
                spellings[key][tag.strip()] += 1

        # If every tag can be a feature, they are probably genres, so the defaults drop few.
        is_free_text = len(spellings) > self.features
        default_cap = 0.5 if is_free_text else 0.9 if len(weights) >= FEW_ITEMS else 1.0
        cap = self.max_prevalence or default_cap
        per_item = self.tags_per_item or (10 if is_free_text else None)
        prevalence = Counter(tag for tags in weights.values() for tag in tags)
        too_common = {tag for tag, count in prevalence.items() if count > cap * len(weights)}
        top_tags = {
            item: [tag for tag in _ranked(tags) if tag not in too_common][:per_item]
            for item, tags in weights.items()
        }
        used = _ranked(Counter(tag for tags in top_tags.values() for tag in tags))
        names = {tag: _ranked(spellings[tag])[0] for tag in used[: self.features]}

        notes = [f"No item has the excluded tag {tag!r:.60}." for tag in list(unmet.values())[:5]]
        if too_common:
            listed = ", ".join(sorted(too_common)[:10])
            notes.append(f"Tags on over {cap:.0%} of items are left out: {listed}.")
        if is_free_text:
            notes.append(f"The features are the {len(names)} commonest of {len(spellings):,} tags.")
        chosen = {item: [names[t] for t in tags if t in names] for item, tags in top_tags.items()}
        return chosen, frozenset(item for item, tags in chosen.items() if not tags), notes


def _ranked(counts: Counter[str]) -> list[str]:
    """The tags from the highest count to the lowest, with ties in alphabetical order."""
    return sorted(counts, key=lambda tag: (-counts[tag], tag))
