"""The files that are made from a sweep's results."""

from collections.abc import Iterable

import pandas as pd

from recbandit.reporting.tables import Tables
from recbandit.reporting.words import spreadsheet_text
from recbandit_envs.core.location import Location
from recbandit_envs.core.records import read_if_whole, write_record

OUTPUTS = ("summary.csv", "curves.csv", "report.html", "figures")
FIGURE_LIST = ".made.json"
"""Names the figures that the latest report made."""


def write_outputs(tables: Tables) -> None:
    from recbandit.reporting.page import Page

    folder = tables.results.store.folder
    (folder / "summary.csv").write(_csv(tables.summary))
    (folder / "curves.csv").write(_csv(tables.curves))
    page = Page(tables)
    html = page.render()
    for name, content in page.files.items():
        (folder / "figures" / name).write(content)
    _prune(folder / "figures", page.files)
    (folder / "report.html").write(html)


def _prune(folder: Location, current: Iterable[str]) -> None:
    """Delete what an earlier report made and this one did not. Other files are the user's."""
    listing = folder / FIGURE_LIST
    for name in set(read_if_whole(listing).get("names", ())) - set(current):
        (folder / name).delete()
    write_record(listing, {"names": sorted(current)})


def _csv(table: pd.DataFrame) -> str:
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(spreadsheet_text)
    return safe.to_csv(index=False)
