"""Checks of a sweep's report, which each kind of sweep shares."""

import html
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from recbandit.reporting import drawing
from support import tracked

PHONE = {"width": 390, "height": 844}
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
MEASURE = """() => {
    document.querySelectorAll("details").forEach(each => each.open = true)
    const all = selector => [...document.querySelectorAll(selector)]
    const boxes = selector => all(selector).map(each => each.getBoundingClientRect())
    const top = each => each.getBoundingClientRect().top
    return {
        page: document.documentElement.scrollWidth,
        names: Math.min(...boxes("td.policy").map(box => box.width)),
        figures: Math.min(...boxes("img").map(box => box.width)),
        clipped: all("td, pre, p").filter(each => each.scrollWidth > each.clientWidth + 1).length,
        answers: Math.max(...all("section").map(s => top(s.querySelector(".answer")) - top(s))),
    }
}"""


def text_of(folder):
    page = Path(folder, "report.html").read_text()
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def assert_fits_a_phone(folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport=PHONE)
        page.goto(Path(folder, "report.html").absolute().as_uri())
        found = page.evaluate(MEASURE)
    assert (found["page"], found["clipped"]) == (PHONE["width"], 0)
    assert found["names"] > 300 and found["answers"] < 150
    assert drawing.FONT_SIZE / 72 * found["figures"] / drawing.WIDTH > 10  # Pixels.


def assert_one_name_is_one_number(result, printed):
    """Each figure on the page is its column's in summary.csv, and in MLflow and the terminal."""
    summary = pd.read_csv(Path(result.folder, "summary.csv")).set_index("key")
    runs = {r.data.tags["recbandit.key"]: r for r in tracked(result.results.record.name)[2]}
    page, names = Path(result.folder, "report.html").read_text(), set()
    for key, row in re.findall(r'<tr data-key="(\w+)"(.*?)</tr>', page, re.DOTALL):
        for heading, text in re.findall(r'data-name="(.*?)">([-+\d,.]+)', row):
            names.add(name := heading.replace(" ", "_"))
            shown, rounding = float(text.replace(",", "")), 0.51 / 10 ** len(text.partition(".")[2])
            assert shown == pytest.approx(summary.loc[key, name], abs=rounding), name
            assert shown == pytest.approx(runs[key].data.metrics[name], abs=rounding), name
            if name in ("fresh_regret", "fresh_gain", "real_gain", "real_reward", "vs_logged"):
                assert text in printed and heading in printed
    assert all(f"<dt>{name.replace('_', ' ')}</dt>" in page for name in names)
    assert set(summary.dropna(subset="verdict")["rank"]) == {1}
    return names
