"""What all figures share. Each is one panel, narrow enough to be read on a phone."""

import io
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, takewhile
from operator import eq
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH, DPI = 4.4, 200
"""Inches, and dots an inch."""
FONT_SIZE = 9.5
"""Points, for all text. In a figure as wide as a phone, that is nearly 11 pixels."""
LINE_HEIGHT = 1.45 * FONT_SIZE / 72
LINE_LETTERS = 52
"""What fits across a figure."""
INK, SECOND_INK, GREY = "#2a6fbb", "#d9730d", "#444"
REFERENCE: Any = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 2))}
STYLE: Any = {
    "text.parse_math": False,  # A title such as $x$ is text.
    "font.size": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "figure.titlesize": FONT_SIZE + 1,
    "figure.titleweight": "bold",
    "figure.constrained_layout.use": True,
}
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panel(title: str, height: float) -> tuple[Figure, Axes]:
    """`height` is in inches, with one line of title."""
    lines = textwrap.wrap(title, 44, max_lines=3, placeholder=ELLIPSIS)
    figure = Figure((WIDTH, height + LINE_HEIGHT * (len(lines) - 1)), dpi=DPI)
    figure.suptitle("\n".join(lines), x=0.01, horizontalalignment="left")
    return figure, figure.add_subplot()


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the panel, which keeps its height."""
    columns = 2 if max(map(len, labels)) <= 20 else 1
    figure.set_figheight(figure.get_figheight() + 1.15 * LINE_HEIGHT * -(len(labels) // -columns))
    figure.legend(handles, labels, loc="outside lower left", ncols=columns, labelspacing=0.35)


def encode(figure: Figure) -> dict[str, bytes]:
    """The figure as PNG and as PDF."""
    files = {}
    for kind in ("png", "pdf"):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind)
        figure.set_layout_engine("none")  # Laid out once is enough.
        files[kind] = buffer.getvalue()
    return files


def line_styles(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each policy's colour and marker, the same in every figure."""
    pairs = mpl.colormaps["tab20"](range(20))
    looks = zip(cycle([*pairs[::2], *pairs[1::2]]), cycle("os^DvPX"))
    return {
        label: {"color": colour, "marker": marker}
        for label, (colour, marker) in zip(dict.fromkeys(labels), looks, strict=False)
    }


def shortened(texts: Sequence[str], width: int) -> list[str]:
    """At most `width` letters each. Texts that differ still do."""
    distinct = [" ".join(text.split()) for text in texts]
    cut = {text: _shortened(text, distinct, width) for text in distinct}
    repeats, seen = Counter(cut.values()), Counter[str]()
    for text, short in cut.items():
        if repeats[short] > 1:
            seen[short] += 1
            cut[text] = f"{short[: width - 4]} #{seen[short]}"
    return [cut[text] for text in distinct]


def _shortened(text: str, texts: Sequence[str], width: int) -> str:
    """Its start, and if another starts alike, the place where the two part."""
    if len(text) <= width:
        return text
    alike = max((_common_start(text, other) for other in texts if other != text), default=0)
    if alike >= width - 3:
        kept = width // 3
        text = text[:kept] + ELLIPSIS + text[min(alike - kept, len(text) - width + kept + 1) :]
    return text if len(text) <= width else text[: width - 1] + ELLIPSIS


def _common_start(first: str, second: str) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, first, second)))
