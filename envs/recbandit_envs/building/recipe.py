"""Recipes. Each holds a data format's options, and builds an environment from a source."""

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from recbandit_envs.building.calibration import Formula
from recbandit_envs.building.contextual import contextual_environment
from recbandit_envs.building.dataset import Dataset
from recbandit_envs.building.engine import Engine, EngineChoice
from recbandit_envs.building.genres import genre_environment
from recbandit_envs.building.sample import FIDELITY_RATINGS
from recbandit_envs.building.tally import Aggregator, Periods, Tally
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.core.options import Options
from recbandit_envs.files.cells import NO_MONTH, normalise_text
from recbandit_envs.files.folder import Folder
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import Facts

MAX_ARMS = 100_000
MAX_FEATURES = 5_000
UserCount = Annotated[int, Field(ge=1, le=10_000_000)]
ArmCount = Annotated[int, Field(ge=2, le=MAX_ARMS)]
Source: TypeAlias = Location | pa.Table
Inputs = dict[str, list[Any]]
"""Files or Arrow tables, by role."""


class Recipe(Options):
    signature: ClassVar[tuple[str, ...]] = ()
    """Patterns of file names, any of which shows that a folder is in this format."""

    engine: EngineChoice = Field("auto", exclude=True)

    @abstractmethod
    def inputs(self, source: Source) -> Inputs:
        """Everything that the build will read, by role. The cache is keyed on its content."""

    @abstractmethod
    def build(self, inputs: Inputs, engine: Engine) -> Environment: ...


class RatingsRecipe(Recipe):
    """The base for formats of ratings, plays or clicks. A subclass defines `inputs` and `read`."""

    task: Literal["contextual", "genres"] = "contextual"
    users: UserCount = 10_000
    arms: ArmCount = 100
    feedback: Literal["signed", "unit"] = "signed"
    reward: Literal["cosine", "fitted"] = "fitted"
    formula: Formula = "calibrated"
    periods: Literal["release-year", "rating-year", "rating-month"] = "release-year"
    first_period: str | None = None
    last_period: str | None = None

    @model_validator(mode="after")
    def _reject_unused_options(self) -> Self:
        needs = {
            "task: contextual": {"users", "arms", "feedback", "reward", "formula"},
            "task: genres": {"periods", "first_period", "last_period"},
            "reward: cosine": {"formula"},
        }
        for setting, keys in needs.items():
            holds = setting in (f"task: {self.task}", f"reward: {self.reward}")
            if not holds and (given := keys & self.model_fields_set):
                raise ValueError(f"{min(given)} applies only with {setting}")
        return self

    @abstractmethod
    def read(self, inputs: Inputs) -> Dataset:
        """Read the items, and split the ratings into parts to be read later."""

    @property
    def needs_dates(self) -> bool:
        return self.task == "genres" and self.periods != "release-year"

    @property
    def is_click_log(self) -> bool:
        """Whether the data may list only clicks. Inferring non-clicks then needs every row."""
        return False

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        data = self.read(inputs)
        catalogue = data.catalogue()
        if not 1 <= len(catalogue.feature_names) <= MAX_FEATURES:
            found = len(catalogue.feature_names)
            raise InputError(f"the items have {found:,} features; 1 to {MAX_FEATURES:,} are needed")
        keep_all = self.task == "contextual" and (self.reward == "fitted" or self.is_click_log)
        periods = self._periods(data, catalogue) if self.task == "genres" else None
        sample_size = np.inf if keep_all else FIDELITY_RATINGS
        aggregator = Aggregator.of(data, catalogue, sample_size, periods)
        tally = engine.aggregate(aggregator.tally, data.parts)
        self.check(tally, data)
        feedback = self._feedback(tally, data)
        notes = list(data.notes)
        if not (data.reading.scale or data.reading.counts):
            notes.append(f"The scale, {feedback.low:g} to {feedback.high:g}, is the data's range.")
        if periods:
            built = genre_environment(tally, catalogue, feedback, self.periods == "rating-month")
        else:
            choices = (self.users, self.arms, self.reward, self.formula)
            built = contextual_environment(tally, catalogue, feedback, *choices)
            notes += shortfall_notes(built, users=self.users, arms=self.arms)
            if alike := len(built.user_ids) - len(set(map(normalise_text, built.user_ids))):
                notes.append(f"{alike:,} user ids differ from another only as typed; all are kept.")
        counted: Facts = {"ratings": tally.histogram.total(), "dropped": dict(+tally.dropped)}
        return replace(built, facts=built.facts | counted | {"notes": notes})

    def check(self, tally: Tally, data: Dataset) -> None:
        """Raise an InputError if too few ratings remain after the unusable ones are dropped."""
        if not tally.histogram.total():
            causes = ", ".join(f"{count:,} {cause}" for cause, count in (+tally.dropped).items())
            raise InputError(f"no ratings are left: {causes or 'the data has no rows'}")

    def _feedback(self, tally: Tally, data: Dataset) -> Feedback:
        seen = sorted(+tally.histogram)
        if len(seen) == 1 and not (self.is_click_log and seen == [1]):
            advice = "if each row is a click, use format: table with values: clicks"
            raise InputError(f"every rating is {seen[0]:g}, so there is nothing to learn; {advice}")
        low, high = data.reading.scale or (0.0 if data.reading.counts else seen[0], seen[-1])
        # A play or a click is never a dislike, so these are unsigned unless asked otherwise.
        implicit = data.reading.counts or self.is_click_log
        by_default = "feedback" not in self.model_fields_set
        signed = self.feedback == "signed" and not (implicit and by_default)
        return Feedback(low, high, signed, data.reading.counts)

    def _periods(self, data: Dataset, catalogue: Catalogue) -> Periods:
        months = 1 if self.periods == "rating-month" else 12
        first = _parse_period("first_period", self.first_period or "0000", months, 1)
        last = _parse_period("last_period", self.last_period or "9999", months, 12)
        if first > last:
            raise InputError("first_period is after last_period")
        if self.needs_dates:
            return Periods(first, last, months, None)
        if not data.years:
            raise InputError("no item has a release year; try periods: rating-year or rating-month")
        years = np.array([data.years.get(item, NO_MONTH) for item in catalogue.ids])
        return Periods(first, last, months, years)


def shortfall_notes(environment: Environment, **asked: int) -> list[str]:
    """A note for each count, such as `users` or `arms`, that is lower than was asked for."""
    return [
        f"The data has only {environment.counts[name]:,} {name}, of the {count:,} allowed."
        for name, count in asked.items()
        if environment.counts[name] < count
    ]


def folder_of(source: Source) -> Folder:
    if not isinstance(source, Location):
        raise InputError("this format is read from files, not from a DataFrame")
    return Folder(source)


def _parse_period(key: str, text: str, months: int, default_month: int) -> int:
    """The period number of `2000` or `2000-06`, where a period is `months` (1 or 12) months long.

    A year alone stands for its `default_month`. `key` names the option in an error.
    """
    match = re.fullmatch(r"(\d{4})(?:-(0?[1-9]|1[0-2]))?", text)
    if not match or (match[2] and months == 12):
        example = "2000" if months == 12 else "2000 or 2000-06"
        raise InputError(f"{key}: '{text}' should be a period such as {example}")
    return (12 * int(match[1]) + int(match[2] or default_month) - 1) // months
