"""The options that every format of ratings shares, and how they depend on one another."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recbandit_envs.building.calibration import Formula
from recbandit_envs.building.periods import MAX_PERIODS, Calendar, PeriodKind
from recbandit_envs.building.recipe import MAX_ARMS, UserCount
from recbandit_envs.core.options import Options
from recbandit_envs.files.tables import TableOption
from recbandit_envs.world.environment import DEFAULT_VISITS

WITH_COSINE = {"split": "none", "repeats": True, "arms": 100, "contexts": "tags"}
"""The first paper's settings, which are the defaults with its reward."""
Period = Annotated[str | None, BeforeValidator(lambda at: str(at) if isinstance(at, date) else at)]
"""YAML reads 2016-06-06 as a date."""


class RatingsOptions(Options):
    task: Literal["contextual", "genres"] = "contextual"
    reward: Literal["fitted", "observed", "cosine"] = "fitted"

    users: UserCount = 10_000
    arms: int | list[str] = 1000
    split: Literal["ratings", "users", "none"] = "ratings"
    history: Annotated[float, Field(gt=0, lt=1)] = 0.5
    held_out: TableOption = Field(None, exclude=True)
    liked: float | None = None
    repeats: bool = False
    visits: int = Field(DEFAULT_VISITS, ge=1, le=MAX_ARMS)
    contexts: Literal["learned", "tags"] = "learned"
    feedback: Literal["signed", "unit"] = "signed"
    formula: Formula = "calibrated"

    periods: PeriodKind | None = None
    first_period: Period = None
    last_period: Period = None
    lifetime: int | None = Field(None, ge=1, le=MAX_PERIODS)

    @field_validator("arms", mode="wrap")
    @classmethod
    def _check_arms(cls, arms: Any, validate: Any) -> Any:
        """One message for both forms, where pydantic would give one for each."""
        try:
            arms = validate(arms.tolist() if hasattr(arms, "tolist") else arms)
        except ValueError:
            arms = 0
        if not 2 <= (arms if isinstance(arms, int) else len(arms)) <= MAX_ARMS:
            raise ValueError(f"should be a count from 2 to {MAX_ARMS:,}, or a list of so many ids")
        return arms

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        defaults: dict[str, Any] = dict(WITH_COSINE) if self.reward == "cosine" else {}
        if self.split == "users":
            defaults["history"] = 0.8
        if self.has_timeline:  # The most rated items could be told only from their future.
            defaults["arms"] = MAX_ARMS
        vars(self).update({k: v for k, v in defaults.items() if k not in self.model_fields_set})
        if self.task == "genres":
            vars(self)["periods"] = self.periods or "release-year"
        elif self.periods == "release-year":
            raise ValueError("periods: release-year applies only with task: genres")
        self._reject_unused()
        if self.task == "genres" and self.reward == "cosine":
            raise ValueError("a cosine needs contexts; the genres paper's reward is observed")
        if self.reward == "cosine" and self.contexts != "tags":
            raise ValueError("reward: cosine compares tags, so it needs contexts: tags")
        if self.task == "contextual" and self.reward == "observed" and not self.has_history:
            raise ValueError("reward: observed pays held-out ratings, and split: none has none")
        if self.has_timeline and self.reward == "cosine":
            raise ValueError("periods apply only with reward: fitted or observed")
        return self

    @property
    def named(self) -> set[str]:
        """The options that were given."""
        return {key for key in self.model_fields_set if getattr(self, key) is not None}

    def _reject_unused(self) -> None:
        by_period = {"periods", "first_period", "last_period"}
        by_user = RatingsOptions.model_fields.keys() - by_period - {"task", "reward"}
        replaced_by_periods = {"split", "history", "held_out", "visits"}
        for keys, holds, setting in (
            (by_user, self.task == "contextual", "task: contextual"),
            (by_period | {"lifetime"}, self.periods is not None, "periods, such as rating-month"),
            (replaced_by_periods, not self.has_timeline, "no periods, which go by the dates"),
            ({"formula"}, self.reward == "cosine", "reward: cosine"),
            ({"liked"}, self.reward != "cosine", "reward: fitted or observed"),
            ({"feedback"}, self.contexts == "tags", "contexts: tags"),
            ({"visits"}, not self.repeats, "repeats: false"),
            ({"split", "history"}, self.held_out is None, "no held_out table"),
            ({"history"}, self.split != "none", "split: ratings or users"),
        ):
            if not holds and (given := keys & self.named):
                raise ValueError(f"{min(given)} applies only with {setting}")

    @property
    def has_timeline(self) -> bool:
        return self.task == "contextual" and self.periods is not None

    @property
    def calendar(self) -> Calendar | None:
        return self.periods and Calendar.of(self.periods, self.first_period, self.last_period)

    @property
    def has_history(self) -> bool:
        return self.task == "contextual" and (self.held_out is not None or self.split != "none")

    @property
    def is_implicit(self) -> bool:
        """Whether the options make every pair without a rating a miss."""
        return self.liked is not None

    @property
    def needs_tags(self) -> bool:
        return self.task == "genres" or self.contexts == "tags"

    @property
    def needs_dates(self) -> bool:
        return self.periods not in (None, "release-year")

    @property
    def reads_times(self) -> bool:
        """Whether a column of times is used, if the data has one."""
        return self.needs_dates or self.has_history
