"""The column names that are recognised by default, and readers for tables that fit in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import normalise_text
from recbandit_envs.files.header import ColumnSelection, align
from recbandit_envs.files.rows import Rows

ID_NAMES = ("id", "item_id", "item", "movie_id", "product_id")
USER_NAMES = ("user", "user_id", "customer_id")
ITEM_NAMES = ("item", "item_id", "movie_id", "product_id")
MORE_USER_NAMES = ("visitor_id", "person_id", "member_id", "reviewer_id")
MORE_ITEM_NAMES: tuple[str, ...] = (
    "video_id",
    "content_id",
    "article_id",
    "book_id",
    "song_id",
    "track_id",
)
MORE_ITEM_NAMES += ("business_id", "parent_asin", "asin", "isbn", "sku")
"""A build also tries these, and records what it took."""
RATING_NAMES = ("rating", "score", "stars", "count", "plays", "clicked", "click", "value")
CLICK_NAMES = ("clicked", "click", "is_click", "is_clicked")
TIME_NAMES = ("timestamp", "time", "date")
TITLE_NAMES = ("title", "name")
TAGS_NAMES = ("tags", "genres", "categories", "genre", "category")
EXCLUDE_ADVICE = " (if the column is not a feature, list it in exclude_columns)"
TOTAL_ROW_LABELS = {"total", "totals", "grand total", "sum"}


class Vectors(NamedTuple):
    """A table whose rows are labelled feature vectors."""

    labels: list[tuple[str, ...]]
    """For each row, the text of its label columns, such as its id and title."""
    feature_names: list[str]
    values: Floats
    """Rows x features."""


def candidate_names(chosen: str | None, defaults: Sequence[str]) -> Sequence[str]:
    """The names to look for a column under: the one that the user chose, or else the defaults."""
    return [chosen] if chosen else defaults


def select(
    options: object, required: Mapping[str, Sequence[str]], optional: Mapping[str, Sequence[str]]
) -> ColumnSelection:
    """From each role's usual names, and any attribute of `options` such as `time_column`.

    A column that the user has named is required, and an optional one named `none` is left out.
    """
    needed, others = {}, {}
    for role, usual in {**required, **optional}.items():
        chosen = getattr(options, f"{role}_column", None)
        if role in required or chosen not in (None, "none"):
            needed[role] = candidate_names(chosen, usual)
        elif chosen is None:
            others[role] = usual
    keys = {role: f"{role}_column" for role in needed}
    roles = ", ".join([*required, *optional][:6])
    advice = f"{ColumnSelection.header_advice}, from {roles} and any other word"
    return ColumnSelection(needed, others, options=keys, header_advice=advice)


def records(blocks: Iterable[Rows], *names: str) -> Iterator[tuple[str, ...]]:
    """Yield each row's text in the named columns. A column that the table lacks is empty."""
    for rows in blocks:
        blank = [""] * len(rows)
        columns = (rows.texts(name) if name in rows.columns else blank for name in names)
        yield from zip(*columns, strict=True)


def read_vectors(
    blocks: Iterable[Rows],
    labels: Sequence[str],
    decimal: str | None,
    where: object,
    advice: str = "",
) -> Vectors:
    """Read the columns in `labels` as text, and every other column as a numeric feature.

    `where` names the table in errors, and `advice` is appended to the error for a bad number.
    """
    texts: list[tuple[str, ...]] = []
    features: list[str] = []
    values = []
    for rows in filter(len, blocks):
        if not (found := [name for name in rows.columns if name not in labels]):
            raise InputError(f"{where} has no columns of features")
        features = features or found
        if found != features:  # Shards may order their columns differently.
            found = [found[at] for at in align(found, features, rows.locate(0), "the first shard")]
        texts += records([rows], *labels)
        try:
            values.append(np.column_stack([rows.numbers(name, decimal).values() for name in found]))
        except InputError as error:
            raise InputError(f"{error}{advice}") from None
    if not texts:
        raise InputError(f"{where} has no rows")
    table = np.concatenate(values)
    may_be_total = len(table) > 2 and TOTAL_ROW_LABELS & set(map(normalise_text, texts[-1]))
    if may_be_total and np.allclose(table[-1], table[:-1].sum(axis=0), rtol=1e-3, atol=0.01):
        raise InputError(f"the last row of {where} is a total of the others, not data; delete it")
    return Vectors(texts, features, table)
