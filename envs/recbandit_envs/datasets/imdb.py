"""IMDb's `title.basics` and `title.ratings`. IMDb has no users, so each step simulates one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from recbandit_envs.building.calibration import Formula, cosine_reward
from recbandit_envs.building.engine import Engine
from recbandit_envs.building.popularity import top_by_count
from recbandit_envs.building.recipe import (
    ArmCount,
    Inputs,
    Recipe,
    Source,
    UserCount,
    folder_of,
    shortfall_notes,
)
from recbandit_envs.core.arrays import Array
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Facts, histogram_of
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.parts import Part
from recbandit_envs.files.rows import Rows
from recbandit_envs.files.tables import split
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.invented_users import invent_users

MISSING = r"\N"


class Imdb(Recipe):
    signature = ("title.basics*",)

    task: Literal["contextual"] = "contextual"
    users: UserCount = 10_000
    """How many example users to keep. A simulation draws new ones."""
    arms: ArmCount = 100
    titles: int = Field(10_000, ge=2, le=1_000_000)
    """How many of the most voted titles a simulated user may rate."""
    ratings_per_user: int = Field(50, ge=1, le=1_000)
    feedback: Literal["signed", "unit"] = "signed"
    reward: Literal["cosine"] = "cosine"
    formula: Formula = "imdb"

    def inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        return {name: folder.require(f"title.{name}.tsv")[:1] for name in ("basics", "ratings")}

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        basics = _parts(inputs["basics"][0], id="tconst", title="primaryTitle", genres="genres")
        select = partial(
            _most_voted, _read_votes(inputs["ratings"][0]), max(self.titles, self.arms)
        )
        top = engine.aggregate(select, basics)
        if len(top.table) < 2:
            raise InputError("fewer than two titles have both genres and votes")
        titles = top.table.to_pydict()
        genres = (names.split(",") for names in titles["genres"])
        catalogue = Catalogue.of(zip(titles["id"], titles["title"], genres, strict=True))
        votes = np.zeros(len(catalogue.ids))
        votes[[catalogue.positions[title] for title in titles["id"]]] = titles["votes"]
        popular = top_by_count(votes, self.arms, catalogue.ids)

        feedback = Feedback(1.0, 10.0, self.feedback == "signed")
        ratings_per_user = min(self.ratings_per_user, len(catalogue.ids))
        contexts = invent_users(
            catalogue, feedback, ratings_per_user, self.users, np.random.default_rng(0)
        )
        arm_features = catalogue.vectors(popular)
        histogram = Counter(np.floor(np.add(titles["average"], 0.5)).tolist())
        built = Environment(
            name="",
            feature_names=catalogue.feature_names,
            user_ids=[f"simulated-{number + 1}" for number in range(self.users)],
            contexts=contexts,
            arm_ids=[catalogue.ids[title] for title in popular],
            arm_titles=[catalogue.titles[title] for title in popular],
            arm_features=arm_features,
            reward=cosine_reward(self.formula, contexts, arm_features, histogram),
            periods=["all"],
            open_arms=np.ones((1, len(popular)), bool),
            catalogue=catalogue,
            feedback=feedback,
            simulated_ratings=ratings_per_user,
        )
        note = (
            f"Each step invents a user, who rates {ratings_per_user} of {len(votes):,} titles "
            "at random."
        )
        facts: Facts = {
            "dropped": dict(+top.dropped),
            "data_ratings": histogram_of(histogram),
            "arm_ratings": votes[popular].astype(int).tolist(),
            "notes": [note, *shortfall_notes(built, arms=self.arms)],
        }
        return replace(built, facts=facts)


class _Votes(NamedTuple):
    """The columns of `title.ratings`, sorted by title number."""

    numbers: Array
    """The digits of each title's id: 111161 for tt0111161."""
    counts: Array
    averages: Array


@dataclass
class _TopTitles:
    """The `limit` most voted titles so far. Ties go to the smaller title number."""

    limit: int
    table: pa.Table
    """Its columns are id, title, genres, number, votes and average."""
    dropped: Counter[str]
    """How many titles were left out, by cause."""

    def merge(self, other: Self) -> Self:
        both = pa.concat_tables([self.table, other.table], promote_options="default")
        if len(both):
            order = [("votes", "descending"), ("number", "ascending")]
            self.table = both.take(pc.select_k_unstable(both, self.limit, order))
        self.dropped.update(other.dropped)
        return self


def _most_voted(votes: _Votes, limit: int, parts: Sequence[Part]) -> _TopTitles:
    """Join parts of `title.basics` to `votes`, and keep the most voted titles that have genres."""
    top = _TopTitles(limit, pa.table({}), Counter())
    for columns, number in _with_title_numbers(parts):
        found = np.searchsorted(votes.numbers, number).clip(max=len(votes.numbers) - 1)
        has_genres = ~pc.is_in(columns["genres"], pa.array([MISSING, ""])).to_numpy(False)
        kept = has_genres & (votes.numbers[found] == number)
        dropped = Counter(no_features=int((~has_genres).sum()))
        dropped["no_votes"] = int((has_genres & ~kept).sum())
        joined = {"number": number, "votes": votes.counts[found], "average": votes.averages[found]}
        top.merge(_TopTitles(limit, pa.table(columns | joined).filter(kept), dropped))
    return top


def _read_votes(file: File) -> _Votes:
    blocks = []
    for part in _parts(file, id="tconst", votes="numVotes", average="averageRating"):
        for raw in part.raw():
            columns = raw.arrays | {"id": pc.utf8_slice_codeunits(raw.arrays["id"], 2)}
            rows = Rows.of({name: columns[name] for name in ("id", "votes", "average")}, raw.locate)
            blocks.append([rows.numbers(name).values() for name in rows.columns])
    if not blocks:
        raise InputError(f"{file} has no rows")
    numbers, votes, averages = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(numbers, kind="stable")
    return _Votes(numbers[order].astype(np.int64), votes[order], averages[order])


def _with_title_numbers(parts: Sequence[Part]) -> Iterator[tuple[dict[str, pa.Array], Array]]:
    """Yield each block's columns and its title numbers, which join far faster than text ids."""
    for part in parts:
        for raw in part.raw():
            columns, locate = raw.arrays, raw.locate
            filled = pc.not_equal(columns["id"], "")
            digits = pc.utf8_slice_codeunits(columns["id"], 2)
            bad = pc.index(pc.and_not(filled, pc.ascii_is_decimal(digits)), True).as_py()
            if bad >= 0:
                raise InputError(f"{locate(bad)}: '{columns['id'][bad]}' is not a title's id")
            columns = {name: column.filter(filled) for name, column in columns.items()}
            yield columns, digits.filter(filled).cast(pa.int64()).to_numpy()


def _parts(file: File, **names: str) -> Sequence[Part]:
    wanted = ColumnSelection({role: [name] for role, name in names.items()})
    # A title may open a double quote and never close it.
    return split(file, wanted, Dialect(quoted=False))
