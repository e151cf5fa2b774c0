"""The base of every format of ratings, plays or clicks, and the steps that their builds share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from recbandit_envs.building.collection import TASK_BYTES, Collection, Collector
from recbandit_envs.building.contextual import contextual_environment
from recbandit_envs.building.cosine import cosine_environment
from recbandit_envs.building.dataset import Dataset
from recbandit_envs.building.engine import Engine
from recbandit_envs.building.genres import genre_environment
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.outliers import fitted_doublings, refusing_outliers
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
from recbandit_envs.building.tally import Aggregator, Periods, Tally
from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Facts
from recbandit_envs.core.options import OneOrMany
from recbandit_envs.core.threads import at_most_threads
from recbandit_envs.datasets.accounts import account_for_events, scale_notes
from recbandit_envs.datasets.shards import require_one_table
from recbandit_envs.datasets.user_files import find_tables
from recbandit_envs.files import columns, tables
from recbandit_envs.files.cells import EARLIEST_UNIX_TIME, NO_TIME, normalise_text
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.parts import NumberedPart, Part, bundled
from recbandit_envs.world.environment import Environment

Code = Annotated[float | str | None, Field(union_mode="left_to_right")]
Found = TypeVar("Found", bound=Tally | Collection)


class RatingsRecipe(Recipe, RatingsOptions):
    """A subclass defines `find_inputs` and `read`."""

    unrated: Annotated[list[Code], OneOrMany] = Field(default_factory=list)

    @abstractmethod
    def find_inputs(self, source: Source) -> Inputs:
        """The format's own files. Its ratings have the role `ratings`."""

    @abstractmethod
    def read(self, inputs: Inputs) -> Dataset:
        """Read the items, and split the ratings into parts to be read later."""

    def held_out_parts(self, table: tables.Table) -> Sequence[Part]:
        """A `held_out` table's parts. By default, it has a header with the usual names."""
        names = {"user": columns.USER_NAMES, "item": columns.ITEM_NAMES}
        return tables.split(table, ColumnSelection(names | {"rating": columns.RATING_NAMES}))

    @property
    def is_click_log(self) -> bool:
        """Whether the data may list only clicks. Inferring non-clicks then needs every row."""
        return False

    @property
    def names_shards(self) -> bool:
        """Whether the user chose the files of ratings, which are then one table by any names."""
        return False

    def scale_of(self, given: tuple[float, float], seen: list[float]) -> tuple[float, float]:
        """A format whose releases differ in scale tells them apart by the ratings `seen`."""
        return given

    def inputs(self, source: Source) -> Inputs:
        found = self.find_inputs(source)
        later = [] if self.held_out is None else find_tables(source, self.held_out)
        # A file of later ratings may be named like a shard of the history.
        files = [table for table in later if isinstance(table, File)]
        earlier = [t for t in found["ratings"] if not (isinstance(t, File) and t in files)]
        if not earlier:
            raise InputError("held_out is the source itself; it should hold only later ratings")
        if not self.names_shards:
            require_one_table(earlier, "interactions" * ("interactions" in type(self).model_fields))
        return found | {"ratings": earlier, "held_out": later}

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        data = self.read(inputs)
        if self.unrated and data.reading.values.event_weights:
            raise InputError("unrated does not apply to events; give those to drop no weight")
        values = replace(data.reading.values, unrated=self.unrated)
        reading = replace(data.reading, values=values, as_dates=self.needs_dates)
        data = replace(data, parts=bundled(data.parts), reading=reading)
        is_first_paper = self.reward == "cosine" and self.repeats and not self.has_history
        if self.task == "genres" or is_first_paper:
            built = self._from_totals(data, engine)
        else:
            built = self._from_every_rating(data, inputs["held_out"], engine)
        notes = [*data.notes, *built.facts.get("notes", [])]
        if self.task == "contextual":
            arms = self.arms if isinstance(self.arms, int) and self.arms < MAX_ARMS else 0
            notes += shortfall_notes(built, users=self.users, arms=arms)
            if alike := len(built.user_ids) - len(set(map(normalise_text, built.user_ids))):
                notes.append(f"{alike:,} user ids differ from another only as typed; all are kept.")
        return replace(built, facts=built.facts | {"notes": notes, "columns": data.columns})

    def check(self, ratings: int, dropped: Counter[str], data: Dataset) -> None:
        """Raise an InputError if too few ratings remain after the unusable ones are dropped."""
        if not ratings:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in (+dropped).most_common(6))
            raise InputError(f"no ratings are left: {causes or 'the data has no rows'}")

    def _from_totals(self, data: Dataset, engine: Engine) -> Environment:
        """The papers' environments need only sums, so their memory does not follow the ratings."""
        catalogue = self._catalogue(data.having_features(or_tags=self.task != "genres"))
        periods = self._periods(data, catalogue) if self.task == "genres" else None
        are_hits = self.is_click_log or data.reading.values.event_weights
        sample_size = np.inf if are_hits and not periods else FIDELITY_RATINGS

        def aggregate(data: Dataset) -> Tally:
            aggregator = Aggregator.of(data, catalogue, sample_size, periods)
            return engine.aggregate(aggregator.tally, data.parts)

        tally, feedback, facts = self._read_all(aggregate, data)
        if periods:
            built = genre_environment(tally, catalogue, feedback, self)
        else:
            built = cosine_environment(tally, catalogue, feedback, self)
        return replace(built, facts=built.facts | facts)

    def _from_every_rating(
        self, data: Dataset, later: list[tables.Table], engine: Engine
    ) -> Environment:
        items = data.having_features(or_tags=True) if self.reward == "cosine" else data.items
        every, kept = ({item for item, _, _ in each} for each in (data.items, items))
        ids = [pa.array(each, pa.string()) for each in (every, every - kept)]
        later_parts = [part for table in later for part in self.held_out_parts(table)]

        def collect(collector: Collector, parts: Sequence[Part]) -> Collection:
            numbered = [NumberedPart(*pair) for pair in enumerate(parts)]
            return engine.aggregate(collector.collect, numbered, TASK_BYTES)

        def aggregate(data: Dataset) -> Collection:
            collector = Collector(data.reading, ids[0], ids[1], self.calendar)
            found = collect(collector, data.parts)
            self.check(found.histogram.total(), found.dropped, data)
            if later:
                plain = replace(data.reading, prepare=None)
                held_out = collect(replace(collector, reading=plain, is_later=True), later_parts)
                if not held_out.histogram.total():
                    raise InputError(f"held_out: {tables.name_of(later[0])} has no usable ratings")
                found.merge(held_out)
            return found

        found, feedback, facts = self._read_all(aggregate, data)
        histogram = +found.histogram
        if self.liked is not None and not self.liked <= max(histogram):
            raise InputError(f"liked: no rating is {self.liked:g} or more. {facts['notes'][0]}")

        rated = found.items.totals()[0].to_pylist()
        catalogue = self._catalogue(items or [(item, item, []) for item in rated])
        split = split_ratings(found, catalogue.ids, self, feedback.counts)
        facts["notes"] += self._split_notes(split, found.latest)
        # The fit has threads of its own. BLAS's would slow it, and their number would change sums.
        with at_most_threads(1):
            built = contextual_environment(split, catalogue, feedback, histogram, self)
        facts["notes"] += built.facts.get("notes", [])
        return replace(built, facts=built.facts | facts)

    def _split_notes(self, split: SplitRatings, latest: float) -> Iterator[str]:
        if self.split != "none" and self.held_out is None and not self.has_timeline:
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

    def _read_all(
        self, aggregate: Callable[[Dataset], Found], data: Dataset
    ) -> tuple[Found, Feedback, Facts]:
        """Read the ratings, and again if their histogram calls for another rule."""
        rule = data.reading.values
        found = aggregate(data)
        self.check(found.histogram.total(), found.dropped, data)
        if rule.doublings:
            rule = replace(rule, doublings=fitted_doublings(+found.histogram))
        elif not rule.scale:
            rule = refusing_outliers(+found.histogram, rule, self.liked is not None) or rule
        if rule != data.reading.values:
            del found  # It may hold every rating.
            found = aggregate(replace(data, reading=replace(data.reading, values=rule)))
        return found, *self._summarise(+found.histogram, +found.dropped, rule)

    def _summarise(
        self, histogram: Counter[float], dropped: Counter[str], rule: ValueRule
    ) -> tuple[Feedback, Facts]:
        """The rating scale, and the facts of what was read."""
        seen, are_hits = sorted(histogram), self.is_click_log or bool(rule.event_weights)
        event_notes = account_for_events(rule, seen, dropped)
        if len(seen) == 1 and not (are_hits and seen[0] > 0):
            advice = "if each row is a click, use format: table with values: clicks"
            raise InputError(f"every rating is {seen[0]:g}, so there is nothing to learn; {advice}")
        low, high = 0.0 if rule.doublings else seen[0], seen[-1]
        low, high = self.scale_of(rule.scale, seen) if rule.scale else (low, high)
        # A play or a click is never a dislike, so these are unsigned unless asked otherwise.
        is_unsigned = (rule.doublings or are_hits) and "feedback" not in self.model_fields_set
        signed = self.feedback == "signed" and not is_unsigned
        feedback = Feedback(low, high, signed, bool(rule.doublings))
        notes = [*scale_notes(feedback, rule, histogram), *event_notes]
        facts: Facts = {"ratings": histogram.total(), "dropped": dict(dropped), "notes": notes}
        return feedback, facts | ({"unit": rule.doublings.unit or 1.0} if rule.doublings else {})

    def _periods(self, data: Dataset, catalogue: Catalogue) -> Periods:
        assert self.calendar
        if self.needs_dates:
            return Periods(self.calendar, None)
        if not data.years:
            raise InputError("no item has a release year; try periods: rating-year or rating-month")
        years = np.array([data.years.get(item, 0) for item in catalogue.ids])
        return Periods(self.calendar, years - 1)  # The calendar starts at the year 1.
