"""The report's figures. Each function draws one, or yields as many as there are to show."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    FixedLocator,
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullLocator,
)

from recbandit.reporting import cells
from recbandit.reporting.drawing import (
    GREY,
    INK,
    LINE_LETTERS,
    REFERENCE,
    SECOND_INK,
    legend,
    panel,
    shortened,
)
from recbandit.reporting.log_conclusions import LOGGER
from recbandit_envs.core.arrays import Array
from recbandit_envs.core.facts import Facts
from recbandit_tuning.evaluation.measures import Objective
from recbandit_tuning.evaluation.statistics import Estimate
from recbandit_tuning.sweep.ranking import Finalist, Ranking
from recbandit_tuning.sweep.store import Overview
from recbandit_tuning.sweep.trial import Trial

MOST_POLICIES = 8
MOST_ARMS = 24
Rows = list[tuple[Trial, dict[str, Any]]]
Looks = Mapping[str, dict[str, Any]]
"""By label, from `line_styles`."""


def gains(ranking: Ranking, finalists: Rows) -> Figure | None:
    """What each policy gains over the baseline, or on a log over the logging policy."""
    series = {"fresh_gain": (GREY, "in simulation"), "real_gain": (INK, "on real feedback")}
    over = ranking.baseline.trial.label if ranking.baseline else ""
    if ranking.objective.on_log:
        series, over = {"vs_logged": (INK, "on the log")}, LOGGER
    unknown = [f.trial for f in ranking.finalists if f.tally and not f.tally.is_estimable]
    rows = [
        (trial, row)
        for trial, row in finalists
        if "rank" in row and series.keys() & row.keys() and trial not in unknown
    ][:MOST_POLICIES]
    if not rows:
        return None
    series = {name: look for name, look in series.items() if any(name in row for _, row in rows)}
    unit, lines = "row" if ranking.objective.on_log else "step", len(series) + 1.9
    title = f"Gain over {shortened([over], 34)[0]}"
    figure, axes = panel(title, 0.85 + 0.125 * lines * len(rows))
    handles, tops = [], lines * np.arange(len(rows))
    for line, (name, (colour, _)) in enumerate(series.items(), start=1):
        mean, low, high = (
            np.array([row.get(name + end, math.nan) for _, row in rows])
            for end in ("", "_low", "_high")
        )
        handles.append(axes.barh(tops + line, mean, 0.85, color=colour, alpha=0.45))
        axes.hlines(tops + line, low, high, color=colour, linewidth=1.5)
        axes.plot(mean, tops + line, "o", color=colour, markersize=3.5)
    names = shortened([trial.title for trial, _ in rows], LINE_LETTERS)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for top, name in zip(tops, names, strict=True):
        place: Any = {"transform": axes.get_yaxis_transform(), "va": "center", "in_layout": False}
        axes.text(0, top - 0.2, name, bbox=backing, **place)
    axes.use_sticky_edges = False
    axes.axvline(0, color="black", linewidth=1)
    axes.set(yticks=[], ylim=(lines * len(rows) - 0.8, -1), xlabel=f"reward a {unit}")
    axes.spines.left.set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    legend(figure, handles, [f"{cells.heading(n)}, {where}" for n, (_, where) in series.items()])
    return figure


def reward_curves(ranking: Ranking, facts: Overview, looks: Looks) -> Figure:
    """Reward by step. A reference level that would flatten the curves is left out."""
    shown = leaders(ranking)
    figure, axes = by_step(ranking, "Reward a step", [f.fresh.reward_curve for f in shown], looks)
    best = "best arm" if ranking.setting.conditions.slate == 1 else "best slate"
    overall = {"oracle": [facts["oracle"]], best: [facts["best_arm"]], "random": [facts["random"]]}
    (low, high), labelled = axes.get_ylim(), list[float]()
    for name, levels in facts.get("levels_by_period", overall).items():
        if abs(np.mean(levels) - (low + high) / 2) <= high - low:
            edges = np.linspace(0, ranking.setting.conditions.steps, len(levels) + 1)
            axes.stairs(levels, edges, baseline=None, **REFERENCE)
            is_crowded = any(abs(levels[-1] - y) < 0.1 * (high - low) for y in labelled)
            place: Any = {
                "xycoords": ("axes fraction", "data"),
                "va": "top" if is_crowded else "bottom",
            }
            axes.annotate(f" {name}", (1, levels[-1]), color=GREY, **place)
            labelled.append(levels[-1])
    axes.autoscale(axis="y")
    return figure


def regret_curves(ranking: Ranking, looks: Looks) -> Figure:
    """On a log scale, if the worst policy would press the others together."""
    curves = [f.fresh.regret_curve for f in leaders(ranking) if f.fresh.regret_curve]
    figure, axes = by_step(ranking, "Fresh regret so far", curves, looks)
    totals = [curve.mean[-1] for curve in curves]
    if 0 < 5 * min(totals) < max(totals):
        low, high = min(totals) / 5, 1.3 * max(totals)
        axes.set(yscale="log", ylim=(low, high))
        axes.yaxis.set(major_locator=_log_ticks(low, high), minor_locator=NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    return figure


def log_curves(ranking: Ranking, looks: Looks) -> Figure:
    """Each policy's estimate as the log grows. The first few rows would set the scale."""
    means = [finalist.fresh.reward_curve.mean for finalist in leaders(ranking)]
    curves = [Estimate(mean, mean, mean) for mean in means]
    figure, axes = by_step(ranking, "Reward a row, from the rows so far", curves, looks)
    logged = ranking.leader.fresh.logged_reward
    settled = np.concatenate([[logged], *(mean[len(mean) // 5 :] for mean in means)])
    if margin := 0.15 * (np.nanmax(settled) - np.nanmin(settled)):
        axes.set_ylim(np.nanmin(settled) - margin, np.nanmax(settled) + margin)
    axes.axhline(logged, **REFERENCE)
    axes.annotate(" logged", (1, logged), xycoords=("axes fraction", "data"), color=GREY)
    axes.set_xlabel("rows")
    return figure


def by_step(
    ranking: Ranking, title: str, curves: list[Estimate], looks: Looks
) -> tuple[Figure, Axes]:
    """A curve for each of the leaders. Their markers take turns, so that none hides another."""
    figure, axes = panel(title, 2.9)
    shown, lines = leaders(ranking), []
    for place, (finalist, curve) in enumerate(zip(shown, curves, strict=True)):
        steps, gap = finalist.fresh.curve_steps, max(1, len(curve.mean) // 4)
        turns = {"markevery": (gap * (place + 1) // (len(shown) + 1), gap), "markersize": 5}
        lines.append(_band(axes, steps, curve, **looks[finalist.trial.label], **turns))
    axes.set(xlabel="step", xlim=(0, ranking.setting.conditions.steps))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
    legend(figure, lines, shortened([f.trial.title for f in shown], LINE_LETTERS - 7))
    return figure, axes


def effects(rows: Rows, objective: Objective) -> Iterator[Figure]:
    """The objective against each swept parameter. The line joins the best trial at each value."""
    panels: dict[tuple[str, str], list[tuple[Any, float, float, float]]] = {}
    stem = objective.metric.removeprefix("mean_")
    for trial, row in rows:
        for name in (
            trial.swept if math.isfinite(mean := row.get(objective.metric, math.nan)) else ()
        ):
            reach = max(mean - row[f"{stem}_low"], 0), max(row[f"{stem}_high"] - mean, 0)
            point = (trial.parameters[name], mean, *reach)
            panels.setdefault((trial.label, name), []).append(point)
    labels = shortened([label for label, _ in panels], 80)
    for label, ((_, name), points) in zip(labels, panels.items(), strict=True):
        figure, axes = panel(f"{label}: {cells.heading(objective.metric)} by {name}", 2.6)
        values, means, *margins = zip(*points, strict=True)
        dots: Any = {
            "fmt": "o",
            "color": INK,
            "ms": 4,
            "lw": 0.9,
            "alpha": 1 if len(points) < 21 else 0.35,
        }
        if all(type(value) in (int, float) for value in values):
            pairs = zip(values, means, strict=True)  # Of those at one value, the last stays.
            best = dict(sorted(pairs, key=lambda pair: pair[1], reverse=objective.minimise))
            axes.plot(*zip(*sorted(best.items()), strict=True), color=INK, linewidth=1)
            axes.errorbar(values, means, margins, **dots)
            axes.set_xlabel(shortened([name], 40)[0])
            _scale_to(axes, sorted(best))
        else:
            axes.errorbar(means, shortened(list(map(str, values)), 24), xerr=margins, **dots)
            axes.margins(y=0.3)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        yield figure


def _scale_to(axes: Axes, values: list[float]) -> None:
    """Values that span a decade get a log scale, and a short grid has a tick at each."""
    if 0 < 10 * values[0] <= values[-1]:
        axes.set_xscale("log")
        gaps = np.diff(np.log(values))
        is_roomy = gaps.min() >= gaps.sum() / 6
        ticks = FixedLocator(values) if is_roomy else _log_ticks(values[0], values[-1])
        axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:.4g}")


def _log_ticks(low: float, high: float) -> Locator:
    """At least three, over a decade or more."""
    return LogLocator(subs=(1, 2, 5) if high < 50 * low else (1, 3) if high < 1000 * low else (1,))


def choices(shares: dict[str, Array], facts: Overview) -> Iterator[Figure]:
    """What some policies chose. By label, periods x arms: the share of steps that showed each."""
    if not shares:
        return
    order = np.argsort(-sum(share.sum(axis=0) for share in shares.values()), kind="stable")
    labels = shortened(list(shares), LINE_LETTERS - 7)
    if facts["periods"] == 1:
        arms = order[: MOST_ARMS // 2]
        figure, axes = panel("The items shown most", 0.9 + 0.24 * len(arms))
        height = 0.8 / len(shares)
        bars = [
            axes.barh(np.arange(len(arms)) + at * height, 100 * share[0, arms], height, color=ink)
            for at, (share, ink) in enumerate(zip(shares.values(), (INK, SECOND_INK), strict=False))
        ]
        axes.set(xlabel="% of steps", ylim=(len(arms) - 0.3, -0.5))
        _label_arms(axes, arms, facts, offset=0.4 - height / 2)
        legend(figure, bars, labels)
        yield figure
        return
    arms, most = order[:MOST_ARMS], 100.0
    if facts["users"]:  # A timeline's arms are in order of arrival, and share the steps.
        arms, most = np.sort(arms), 100 * max(share.max() for share in shares.values())
    for label, share in zip(labels, shares.values(), strict=True):
        figure, axes = panel(f"What {label} showed", 1.5 + 0.17 * len(arms))
        image = axes.imshow(100 * share[:, arms].T, cmap="Blues", aspect="auto", vmin=0, vmax=most)
        best = np.argwhere(np.equal.outer(facts.get("best_by_period", []), arms))
        axes.scatter(best[:, 0], best[:, 1], s=9, color="#e4572e")
        axes.grid(False)
        _label_periods(axes, facts, 2)
        _label_arms(axes, arms, facts)
        figure.colorbar(image, label="% of the period's steps", location="bottom", pad=0.02)
        yield figure


def logs(ranking: Ranking, facts: Overview, looks: Looks) -> Iterator[Figure]:
    """What policies logged in each period, such as how much `adaptive-its` inherited."""
    series = [(f.trial.label, *log) for f in leaders(ranking) for log in f.fresh.logs.items()]
    for label, name, values in series[:3] if facts["periods"] > 1 else ():
        figure, axes = panel(f"{shortened([label], 80)[0]}: {name} by period", 2.4)
        _band(axes, np.arange(facts["periods"]), values, color=looks[label]["color"])
        axes.yaxis.set_major_locator(MaxNLocator(4))
        _label_periods(axes, facts, 4)
        yield figure


def ratings(facts: Facts) -> Figure:
    """The data's ratings beside the rewards of random choices."""
    found = {"in the data": facts["data_ratings"]} if "data_ratings" in facts else {}
    if "rows" not in facts:
        found["simulated"] = facts["simulated_ratings"]
    figure, axes = panel("Rewards in the log" if "rows" in facts else "Ratings", 2.5)
    gaps = [np.diff(each["levels"]).min() for each in found.values() if len(each["levels"]) > 1]
    width, bars = 0.8 * min(gaps, default=1) / len(found), []
    for at, (spread, ink) in enumerate(zip(found.values(), (INK, SECOND_INK), strict=False)):
        centres = np.array(spread["levels"]) + (at - (len(found) - 1) / 2) * width
        bars.append(axes.bar(centres, 100 * np.array(spread["shares"]), width, color=ink))
    axes.set(xlabel="reward" if "rows" in facts else "rating", ylabel="%")
    if len(levels := sorted({at for each in found.values() for at in each["levels"]})) <= 6:
        axes.set_xticks(levels, [f"{level:.3g}" for level in levels])
    if "rows" not in facts:
        legend(figure, bars, list(found))
    return figure


def leaders(ranking: Ranking) -> list[Finalist]:
    shown = ranking.finalists[:MOST_POLICIES]
    if ranking.baseline in ranking.finalists[MOST_POLICIES:]:
        shown[-1] = ranking.baseline
    return shown


def _band(axes: Axes, x: Array, curve: Estimate, **look: Any) -> Any:
    axes.fill_between(x, curve.low, curve.high, color=look["color"], alpha=0.18, linewidth=0)
    return axes.plot(x, curve.mean, linewidth=1.3, **look)[0]


def _label_arms(axes: Axes, arms: Array, facts: Overview, offset: float = 0) -> None:
    titles = shortened([facts["arm_titles"][arm] for arm in arms], 26)
    axes.set_yticks(np.arange(len(arms)) + offset, titles)


def _label_periods(axes: Axes, facts: Overview, most: int) -> None:
    names = dict(enumerate(facts["period_names"]))
    axes.xaxis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=2))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: names.get(round(at), "")))
