"""The figure that a ranking on a log has in place of regret's."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from recbandit.reporting import figures
from recbandit_tuning.sweep.log_ranking import LogRanking

LOGGED = {"color": "#333", "linewidth": 0.9, "linestyle": (0, (4, 2))}


def estimates(ranking: LogRanking, colours: dict[str, object]) -> Figure:
    """Each finalist's two estimates with their intervals, and the first as the log grows."""
    shown = figures.leaders(ranking, figures.MOST_CURVES)
    tallies = list(map(ranking.judged, shown))
    figure = Figure((figures.WIDTH, max(3.2, 1.3 + 0.42 * len(shown))))
    judged, growing = figure.subplots(1, 2)
    logged = tallies[0].logged.estimate
    ends = [logged.low, logged.high]
    for place, (finalist, tally) in enumerate(zip(shown, tallies, strict=True)):
        colour = colours[finalist.trial.label]
        pair = (tally.self_normalised, -0.13, colour), (tally.doubly_robust, 0.13, "white")
        for valuation, offset, face in pair:
            mean, low, high = valuation.estimate
            judged.hlines(place + offset, low, high, color=colour, linewidth=1.4)
            judged.plot(mean, place + offset, "o", color=colour, markerfacecolor=face, markersize=5)
            ends += [low, high] if tally.is_estimable else []
        curve = finalist.fresh.reward_curve
        growing.plot(finalist.fresh.curve_steps, curve.mean, color=colour, linewidth=1.3)
    margin = 0.08 * np.ptp(ends)
    limits = (min(ends) - margin, max(ends) + margin)
    judged.axvspan(logged.low, logged.high, color="#333", alpha=0.08, linewidth=0)
    judged.axvline(logged.mean, **LOGGED)
    judged.set(title="Reward a row", xlim=limits, ylim=(len(shown) - 0.5, -0.5))
    judged.set_xlabel("● self-normalised   ○ doubly robust   ┆ logging policy")
    judged.set_yticks(range(len(shown)), [figures.short(f.trial.label, 24) for f in shown])
    judged.grid(False, axis="y")
    growing.axhline(ranking.leader.fresh.logged_reward, **LOGGED)
    steps = ranking.setting.conditions.steps
    growing.set(title="The estimate so far", xlabel="rows", xlim=(0, steps), ylim=limits)
    growing.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure
