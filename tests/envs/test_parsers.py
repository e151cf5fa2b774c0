"""Properties of the parsers: what is written can be read, and nothing else crashes them."""

import csv
import io
import json
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbandit import InputError
from recbandit_envs.building.periods import Calendar
from recbandit_envs.core.location import Location
from recbandit_envs.files import tables
from recbandit_envs.files.cells import BadCell, to_numbers, to_times
from recbandit_envs.files.columns import records
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.lists import list_in
from support import write

WANTED = ColumnSelection({"a": ["a"], "b": ["b"]})
cell = st.text(st.sampled_from('ab07 ,;|\t"\n\\é'), min_size=1, max_size=6).map(lambda t: f"x{t}y")


def read(content, name="t.csv"):
    write({name: content})
    return list(records(tables.read([File(Location.of(name))], WANTED), "a", "b"))


@given(
    st.lists(st.tuples(cell, cell), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_written_table_is_read_back(rows, separator, ending):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([("A", "B"), *rows])
    assert read(text.getvalue()) == rows


@given(st.binary(max_size=40), st.sampled_from([b"", b"a,b\n", b"a,b\n1,2\n"]))
def test_any_bytes_give_rows_or_a_message(noise, start):
    with suppress(InputError):
        assert all(len(row) == 2 for row in read(start + noise))


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(st.lists(st.fixed_dictionaries({"a": json_values, "b": json_values}) | json_values))
def test_any_json_gives_rows_or_a_message(values):
    with suppress(InputError):
        rows = read("\n".join(map(json.dumps, values)), "t.jsonl")
        assert len(rows) <= len(values)


@given(
    st.lists(cell | st.sampled_from(["'", "a'b", "[a]"]), min_size=1),
    st.sampled_from([str, json.dumps]),
)
def test_any_written_list_is_read_back(elements, spell):
    assert list_in(spell(elements)) == elements


def test_a_cell_of_stray_marks_is_read_at_once():
    assert len(list_in("['" + "\\" * 500 + "x]")) == 1


@given(st.integers(-(10**9), 10**9), st.sampled_from(["", ",", " "]), st.booleans())
def test_numbers_under_either_decimal_mark(cents, thousands, continental):
    text = f"{cents / 100:,.2f}".replace(",", thousands)
    if continental:
        text = text.translate(str.maketrans(".,", ",."))
    assert to_numbers(pa.array([text]))[0] == cents / 100


@given(st.text(st.sampled_from("0123456789.,e+- n"), max_size=8))
def test_any_text_gives_a_finite_number_or_is_refused(text):
    with suppress(BadCell):
        assert not text or abs(to_numbers(pa.array([text]))[0]) < float("inf")


@pytest.mark.parametrize(
    ("texts", "decimal", "expected"),
    [
        (["1,234", "4,5"], None, [1.234, 4.5]),
        (["1,234", "4.5"], None, [1234, 4.5]),
        (["1.234"], ",", [1234]),
    ],
)
def test_a_column_or_an_option_settles_the_decimal_mark(texts, decimal, expected):
    assert to_numbers(pa.array(texts), decimal).tolist() == expected


@given(st.integers(2 * 10**8, 19 * 10**8))
def test_every_spelling_of_a_time_gives_its_month(seconds):
    time, months = datetime.fromtimestamp(seconds, UTC), Calendar("month")
    formats = ("%Y-%m-%d", "%Y/%m/%d %H:%M", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
    for text in (str(seconds), str(seconds * 1000), *map(time.strftime, formats)):
        assert months.labels(months.periods_of(to_times(pa.array([text])))) == [f"{time:%Y-%m}"]


@pytest.mark.parametrize(
    "text", ["01/02/2024", "20240131", "202401311200", "20240131120000", "45000", "soon", "12 May"]
)
def test_an_unclear_date_is_refused(text):
    with pytest.raises(BadCell):
        to_times(pa.array([text]))
