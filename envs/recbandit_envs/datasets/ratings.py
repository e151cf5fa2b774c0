"""The base of every format of ratings, plays or clicks, and the steps that their builds share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from recbandit_envs.building.collection import Collector
from recbandit_envs.building.contextual import contextual_environment
from recbandit_envs.building.cosine import cosine_environment
from recbandit_envs.building.dataset import Dataset, Ratings
from recbandit_envs.building.engine import Engine
from recbandit_envs.building.genres import genre_environment
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.recipe import (
    MAX_ARMS,
    MAX_FEATURES,
    Inputs,
    Recipe,
    Source,
    shortfall_notes,
)
from recbandit_envs.building.sample import FIDELITY_RATINGS
from recbandit_envs.building.split import SplitRatings, split_ratings
from recbandit_envs.building.tally import Aggregator, Periods
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Facts
from recbandit_envs.datasets.user_files import find_tables
from recbandit_envs.files import columns, tables
from recbandit_envs.files.cells import EARLIEST_UNIX_TIME, NO_TIME, normalise_text
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.world.environment import Environment


class RatingsRecipe(Recipe, RatingsOptions):
    """A subclass defines `find_inputs` and `read`."""

    @abstractmethod
    def find_inputs(self, source: Source) -> Inputs:
        """The format's own files. Its ratings have the role `ratings`."""

    @abstractmethod
    def read(self, inputs: Inputs) -> Dataset:
        """Read the items, and split the ratings into parts to be read later."""

    def held_out_parts(self, table: tables.Table) -> Sequence[tables.Part]:
        """A `held_out` table's parts. By default, it has a header with the usual names."""
        names = {"user": columns.USER_NAMES, "item": columns.ITEM_NAMES}
        return tables.split(table, ColumnSelection(names | {"rating": columns.RATING_NAMES}))

    @property
    def is_click_log(self) -> bool:
        """Whether the data may list only clicks. Inferring non-clicks then needs every row."""
        return False

    def inputs(self, source: Source) -> Inputs:
        found = self.find_inputs(source)
        if self.held_out is None:
            return found
        later = find_tables(source, self.held_out)
        # A file of later ratings may be named like a shard of the history.
        files = [table for table in later if isinstance(table, File)]
        earlier = [t for t in found["ratings"] if not (isinstance(t, File) and t in files)]
        if not earlier:
            raise InputError("held_out is the source itself; it should hold only later ratings")
        return found | {"ratings": earlier, "held_out": later}

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        data = self.read(inputs)
        data = replace(data, reading=replace(data.reading, as_dates=self.needs_dates))
        is_first_paper = self.reward == "cosine" and self.repeats and not self.has_history
        if self.task == "genres" or is_first_paper:
            built = self._from_totals(data, engine)
        else:
            built = self._from_every_rating(data, inputs.get("held_out", []), engine)
        notes = [*data.notes, *built.facts.get("notes", [])]
        if self.task == "contextual":
            arms = self.arms if isinstance(self.arms, int) and self.arms < MAX_ARMS else 0
            notes += shortfall_notes(built, users=self.users, arms=arms)
            if alike := len(built.user_ids) - len(set(map(normalise_text, built.user_ids))):
                notes.append(f"{alike:,} user ids differ from another only as typed; all are kept.")
        return replace(built, facts=built.facts | {"notes": notes})

    def check(self, ratings: int, dropped: Counter[str], data: Dataset) -> None:
        """Raise an InputError if too few ratings remain after the unusable ones are dropped."""
        if not ratings:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in (+dropped).items())
            raise InputError(f"no ratings are left: {causes or 'the data has no rows'}")

    def _from_totals(self, data: Dataset, engine: Engine) -> Environment:
        """The papers' environments need only sums, so their memory does not follow the ratings."""
        catalogue = self._catalogue([item for item in data.items if item[2]])
        periods = self._periods(data, catalogue) if self.task == "genres" else None
        sample_size = np.inf if self.is_click_log and not periods else FIDELITY_RATINGS
        aggregator = Aggregator.of(data, catalogue, sample_size, periods)
        tally = engine.aggregate(aggregator.tally, data.parts)
        feedback, facts = self._summarise(+tally.histogram, tally.dropped, data)
        if periods:
            built = genre_environment(tally, catalogue, feedback, self)
        else:
            built = cosine_environment(tally, catalogue, feedback, self)
        return replace(built, facts=built.facts | facts)

    def _from_every_rating(
        self, data: Dataset, later: list[tables.Table], engine: Engine
    ) -> Environment:
        untagged = [item for item, _, tags in data.items if self.reward == "cosine" and not tags]
        listed = [item for item, _, _ in data.items]
        ids = (pa.array(listed, pa.string()), pa.array(untagged, pa.string()))
        collector = Collector(data.reading, *ids, self.calendar)
        found = engine.aggregate(collector.collect, data.parts)
        self.check(found.histogram.total(), found.dropped, data)
        earlier = len(found.blocks)
        if later:
            parts = [part for table in later for part in self.held_out_parts(table)]
            plain = replace(collector, reading=replace(data.reading, prepare=None))
            if not (held_out := engine.aggregate(plain.collect, parts)).histogram.total():
                raise InputError(f"held_out: {tables.name_of(later[0])} has no usable ratings")
            found.merge(held_out)
        histogram = +found.histogram
        feedback, facts = self._summarise(histogram, found.dropped, data)
        if self.liked is not None and not self.liked <= max(histogram):
            raise InputError(f"liked: no rating is {self.liked:g} or more")

        split = split_ratings(found.blocks[:earlier], found.blocks[earlier:], self)
        facts["notes"] += self._split_notes(split, found.blocks)
        found.blocks.clear()
        items = [item for item in data.items if item[2] or self.reward != "cosine"]
        catalogue = self._catalogue(items or [(item, item, []) for item in split.item_ids])
        # The fit has threads of its own. BLAS's would slow it, and their number would change sums.
        with threadpool_limits(1):
            built = contextual_environment(split, catalogue, feedback, histogram, self)
        facts["notes"] += built.facts.get("notes", [])
        return replace(built, facts=built.facts | facts)

    def _split_notes(self, split: SplitRatings, blocks: list[Ratings]) -> Iterator[str]:
        if self.split != "none" and self.held_out is None and not self.has_timeline:
            times = (block.times.distinct.max(initial=NO_TIME) for block in blocks if block.times)
            latest = max(times, default=NO_TIME)
            order = "by time" if latest > NO_TIME else "at random, since the data has no times"
            whose = "of each user's ratings" if self.split == "ratings" else "of the users"
            yield f"The history is {self.history:.0%} {whose}, {order}."
            if NO_TIME < latest < EARLIEST_UNIX_TIME:
                yield "The times are plain numbers. If they are durations, set time_column: none."
        if split.repeats_left_out:
            yield f"{split.repeats_left_out:,} later ratings of an item by one user are not used."
        if split.users_left_out:
            yield f"Only the {len(split.user_ids):,} most active users are fitted."

    def _catalogue(self, items: list[tuple[str, str, Sequence[str]]]) -> Catalogue:
        catalogue = Catalogue.of(items)
        if self.needs_tags and not 1 <= (found := len(catalogue.feature_names)) <= MAX_FEATURES:
            raise InputError(f"the items have {found:,} features; 1 to {MAX_FEATURES:,} are needed")
        return catalogue

    def _summarise(
        self, histogram: Counter[float], dropped: Counter[str], data: Dataset
    ) -> tuple[Feedback, Facts]:
        """The rating scale, and the facts of what was read."""
        self.check(histogram.total(), dropped, data)
        seen, reading = sorted(histogram), data.reading
        if len(seen) == 1 and not (self.is_click_log and seen == [1]):
            advice = "if each row is a click, use format: table with values: clicks"
            raise InputError(f"every rating is {seen[0]:g}, so there is nothing to learn; {advice}")
        low, high = reading.scale or (0.0 if reading.counts else seen[0], seen[-1])
        # A play or a click is never a dislike, so these are unsigned unless asked otherwise.
        implicit = reading.counts or self.is_click_log
        by_default = "feedback" not in self.model_fields_set
        signed = self.feedback == "signed" and not (implicit and by_default)
        is_given = reading.scale or reading.counts
        notes = [] if is_given else [f"The scale, {low:g} to {high:g}, is the data's range."]
        facts: Facts = {"ratings": histogram.total(), "dropped": dict(+dropped), "notes": notes}
        return Feedback(low, high, signed, reading.counts), facts

    def _periods(self, data: Dataset, catalogue: Catalogue) -> Periods:
        assert self.calendar
        if self.needs_dates:
            return Periods(self.calendar, None)
        if not data.years:
            raise InputError("no item has a release year; try periods: rating-year or rating-month")
        years = np.array([data.years.get(item, 0) for item in catalogue.ids])
        return Periods(self.calendar, years - 1)  # The calendar starts at the year 1.
