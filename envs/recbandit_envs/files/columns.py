"""The usual names of users' columns, and whole small tables as records or vectors."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import folded
from recbandit_envs.files.header import align
from recbandit_envs.files.rows import Rows

Vectors = tuple[list[tuple[str, ...]], list[str], Floats]
ID_NAMES = ("id", "item_id", "item", "movie_id", "product_id")
USER_NAMES = ("user", "user_id", "customer_id")
ITEM_NAMES = ("item", "item_id", "movie_id", "product_id")
RATING_NAMES = ("rating", "score", "stars", "count", "plays", "clicked", "click", "value")
TITLE_NAMES = ("title", "name")
EXCLUDE = " (if the column is not a feature, list it in exclude_columns)"
TOTALS = {"total", "totals", "grand total", "sum"}


def names(chosen: str | None, usual: Sequence[str]) -> Sequence[str]:
    return [chosen] if chosen else usual


def records(blocks: Iterable[Rows], *names: str) -> Iterator[tuple[str, ...]]:
    """The named cells of each row. A column that the table lacks is empty."""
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
    """Each row's `labels`, then the names and the values of all the other columns."""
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
    if TOTALS & set(map(folded, texts[-1])) and texts.count(texts[-1]) == 1:
        raise InputError(f"the last row of {where} is a total, not data; delete it")
    return texts, features, np.concatenate(values)
