"""The report's figures. Each function draws one, or returns None if there is nothing to show."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.facts import Facts
from recbandit_tuning.evaluation.measures import Objective
from recbandit_tuning.evaluation.statistics import Estimate
from recbandit_tuning.sweep.ranking import Finalist, Ranking
from recbandit_tuning.sweep.store import Overview
from recbandit_tuning.sweep.trial import Trial

WIDTH = 10.0
MOST_CURVES = 10
MOST_ARMS = 24
INK = "#2a6fbb"
STYLE: Any = {
    "text.parse_math": False,  # A title such as $x$ is text.
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def encode(figure: Figure) -> dict[str, bytes]:
    """The figure as PNG and as PDF."""
    files = {}
    for kind in ("png", "pdf"):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=130)
        figure.set_layout_engine("none")  # Laid out once is enough.
        files[kind] = buffer.getvalue()
    return files


def curves(ranking: Ranking, facts: Overview, colours: dict[str, Any]) -> Figure:
    """Reward and regret by step, on fresh seeds, with 95% bands and the reference levels."""
    shown = leaders(ranking, MOST_CURVES)
    figure = Figure((WIDTH, 3.9 + 0.2 * math.ceil(len(shown) / 3)))
    reward, regret = figure.subplots(1, 2)
    lines, horizon = [], ranking.setting.conditions.steps
    for finalist in shown:
        steps, colour = finalist.fresh.curve_steps, colours[finalist.trial.label]
        _band(reward, steps, finalist.fresh.reward_curve, colour)
        assert finalist.fresh.regret_curve
        lines.append(_band(regret, steps, finalist.fresh.regret_curve, colour))
    best = "best arm" if ranking.setting.conditions.slate == 1 else "best slate"
    overall = {"oracle": [facts["oracle"]], best: [facts["best_arm"]], "random": [facts["random"]]}
    for name, levels in facts.get("levels_by_period", overall).items():
        edges = np.linspace(0, horizon, len(levels) + 1)
        reward.stairs(levels, edges, baseline=None, color="#333", linewidth=0.8, ls=(0, (4, 2)))
        place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 8.5}
        reward.annotate(f" {name}", (1, levels[-1]), color="#333", **place)
    regret.set_ylim(bottom=0)
    for axes, title in ((reward, "Reward a step"), (regret, "Cumulative regret")):
        axes.set(title=title, xlabel="step", xlim=(0, horizon))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    labels = [short(finalist.trial.title, 52) for finalist in shown]
    figure.legend(lines, labels, loc="outside lower center", ncols=3, fontsize=8.5)
    return figure


def effects(rows: list[tuple[Trial, dict[str, Any]]], objective: Objective) -> Figure | None:
    """The objective against each swept parameter. The line joins the best trial at each value."""
    panels: dict[tuple[str, str], list[tuple[Any, float, float, float]]] = {}
    metric, better = objective.metric.removeprefix("mean_"), min if objective.minimise else max
    for trial, row in rows:
        for name in (
            trial.swept if math.isfinite(mean := row.get(objective.metric, math.nan)) else ()
        ):
            reach = max(mean - row[f"{metric}_low"], 0), max(row[f"{metric}_high"] - mean, 0)
            point = (trial.parameters[name], mean, *reach)
            panels.setdefault((trial.label, name), []).append(point)
    if not panels:
        return None
    columns = min(len(panels), 3 if len(panels) != 4 else 2)
    lines = math.ceil(len(panels) / columns)
    figure = Figure((WIDTH if columns > 1 else WIDTH / 2, 2.7 * lines))
    for number, ((label, name), points) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(lines, columns, number)
        axes.set(title=short(label, 36), xlabel=name, ylabel=metric)
        values, means, *margins = zip(*points, strict=True)
        if all(type(value) in (int, float) for value in values):
            if min(values) > 0 and max(values) / min(values) > 10:
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                axes.xaxis.set_minor_formatter(NullFormatter())
            best: dict[Any, float] = {}
            for value, mean in zip(values, means, strict=True):
                best[value] = better(mean, best.get(value, mean))
            axes.plot(*zip(*sorted(best.items()), strict=True), color=INK, linewidth=1)
        else:
            values = tuple(short(str(value), 16) for value in values)
            axes.margins(x=0.3)
        faint = 0.9 if len(points) <= 20 else 0.35
        axes.errorbar(values, means, margins, fmt="o", color=INK, ms=3.5, lw=0.8, alpha=faint)
    return figure


def choices(shares: dict[str, Array], facts: Overview) -> Figure:
    """What some policies chose. By label, periods x arms: the share of steps that showed each."""
    overall = sum(share.sum(axis=0) for share in shares.values())
    drifts = facts["periods"] > 1
    arms = np.argsort(-overall, kind="stable")[: MOST_ARMS if drifts else MOST_ARMS // 2]
    most = 100.0
    if drifts and facts["users"]:  # A timeline's arms are in order of arrival, and share the steps.
        arms, most = np.sort(arms), 100 * max(share.max() for share in shares.values())
    figure = Figure((WIDTH, 1.2 + 0.2 * len(arms)))
    panels = figure.subplots(1, len(shares), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (label, share) in zip(panels, shares.items(), strict=True):
        axes.set_title(short(label, 44))
        if drifts:
            image = axes.imshow(
                100 * share[:, arms].T, cmap="Blues", aspect="auto", vmin=0, vmax=most
            )
            best = np.argwhere(np.equal.outer(facts.get("best_by_period", []), arms))
            axes.scatter(*best.T, s=9, color="#e4572e")
            _label_periods(axes, facts)
            axes.grid(False)
        else:
            axes.barh(np.arange(len(arms)), 100 * share[0, arms], color=INK)
            axes.set(xlabel="% of steps", ylim=(len(arms) - 0.4, -0.6))
    if drifts:
        figure.colorbar(image, ax=panels, label="% of the period's steps", pad=0.015)
    panels[0].set_yticks(
        np.arange(len(arms)), [short(facts["arm_titles"][arm], 40) for arm in arms]
    )
    return figure


def logs(ranking: Ranking, facts: Overview, colours: dict[str, Any]) -> Figure | None:
    """What policies logged in each period, such as how much `adaptive-its` inherited."""
    shown = leaders(ranking, MOST_CURVES)
    series = [(f.trial.label, *log) for f in shown for log in f.fresh.logs.items()][:3]
    if not series or facts["periods"] == 1:
        return None
    figure = Figure((WIDTH if len(series) > 1 else WIDTH / 2, 2.4))
    for axes, (label, name, values) in zip(
        figure.subplots(1, len(series), squeeze=False)[0], series, strict=True
    ):
        _band(axes, np.arange(facts["periods"]), values, colours[label])
        axes.set(title=short(label, 36), ylabel=short(name, 30))
        _label_periods(axes, facts)
    return figure


def ratings(facts: Facts) -> Figure:
    """The data's ratings beside the rewards of random choices."""
    found = {"Ratings in the data": facts["data_ratings"]} if "data_ratings" in facts else {}
    if "rows" in facts:
        found = {"Rewards in the log": facts["data_ratings"]}
    else:
        found["Simulated rewards"] = facts["simulated_ratings"]
    figure = Figure((WIDTH / 2 * len(found), 2.5))
    panels = figure.subplots(1, len(found), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, spread) in zip(panels, found.items(), strict=True):
        width = 0.8 * np.diff(spread["levels"]).min() if len(spread["levels"]) > 1 else 0.8
        axes.bar(spread["levels"], 100 * np.array(spread["shares"]), width, color=INK)
        axes.set(title=title, xlabel="reward" if "rows" in facts else "rating")
    panels[0].set_ylabel("%")
    return figure


def palette(labels: list[str]) -> dict[str, Any]:
    """One colour for each policy, the same in every figure."""
    pairs = mpl.colormaps["tab20"](np.arange(20))
    return dict(zip(dict.fromkeys(labels), cycle([*pairs[::2], *pairs[1::2]])))


def leaders(ranking: Ranking, most: int) -> list[Finalist]:
    shown = ranking.finalists[:most]
    if ranking.baseline in ranking.finalists[most:]:
        shown[-1] = ranking.baseline
    return shown


def _band(axes: Axes, x: Array, curve: Estimate, colour: Any) -> Any:
    axes.fill_between(x, curve.low, curve.high, color=colour, alpha=0.18, linewidth=0)
    return axes.plot(x, curve.mean, color=colour, linewidth=1.3)[0]


def _label_periods(axes: Axes, facts: Overview) -> None:
    names = dict(enumerate(facts["period_names"]))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: names.get(round(at), "")))


def short(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
