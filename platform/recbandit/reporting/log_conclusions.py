"""A ranking on a log in a few sentences. If the log cannot tell, they say what would."""

import math

from recbandit.reporting import words
from recbandit_tuning.evaluation.tallies import Tally
from recbandit_tuning.sweep.log_ranking import LogRanking

LOGGER = "the logging policy"
WELL_COVERED = 0.8


def verdict(ranking: LogRanking, arms: int) -> str:
    (leader, *tied), tally = ranking.tied, ranking.judged(ranking.leader)
    name = leader.trial.title
    if ranking.leads_by_default:
        return f"there is no winner. {name} leads, but not every trial has run."
    if not tally.is_estimable:
        cause = "is too small to tell" if tally.coverage >= 0.5 else "cannot tell"
        return (
            f"the log {cause}, so there is no winner. It shows too few of any policy's choices. "
            f"About {words.roughly(tally.uniform_rows_to_tell(arms))} rows of uniformly random "
            f"choices would show a gain of {words.reward(tally.gain_worth_finding)} over {LOGGER}."
        )
    if ranking.verdict is None:
        return f"there is no winner. {name} leads, but {LOGGER} is clearly better."
    if ranking.verdict == "best":
        return f"{name} is best."
    if ranking.is_clear:
        return f"{name} leads, but not every trial has run."
    if tally.is_overweight:
        return f"{name} leads, but the log cannot tell, since its weights are off."
    others: dict[str, Tally | None] = {} if ranking.beats_logging else {LOGGER: None}
    others |= {rival.trial.label: ranking.judged(rival) for rival in tied}
    ahead = "leads" if LOGGER in others else f"leads, and beats {LOGGER}"
    rivals = [words.listed([rival.trial.label for rival in tied])] * bool(tied)
    listed = " or ".join([LOGGER] * (LOGGER in others) + rivals)
    for label, other in others.items():
        gap, rows = ranking.rows_to_tell(other.self_normalised if other else tally.logged)
        is_covered = min(tally.coverage, (other or tally).coverage) >= WELL_COVERED
        if is_covered and ranking.setting.conditions.steps < rows < math.inf:
            advice = f"About {words.roughly(rows)} rows would show a gap of {words.reward(gap)}"
            advice += "." if len(others) == 1 else f" from {label}."
            if LOGGER in others:
                opening = f"the log is too small to tell. {name} leads"
                return f"{opening}, but it cannot be told from {listed}. {advice}"
            return f"{name} {ahead}, but the log is too small to tell it from {listed}. {advice}"
    return f"{name} {ahead}, but the log cannot tell it from {listed}."


def gains(ranking: LogRanking) -> str:
    leader, baseline, tally = ranking.leader, ranking.baseline, ranking.judged(ranking.leader)
    if not tally.is_estimable:
        return ""
    found = [words.gain(ranking.real_gain, LOGGER)]
    is_another = baseline and baseline.trial.key != leader.trial.key
    if baseline and is_another and (gain := ranking.gain_on_real_feedback(leader, baseline)):
        found.append(words.gain(gain, baseline.trial.label))
    which = "the log's" if tally.rows == ranking.setting.conditions.steps else "the later"
    return (
        f"On {which} {tally.rows:,} rows, which are worth {tally.effective_rows:,.0f} to it, it "
        f"earns {words.reward(tally.self_normalised.mean)} a row: {', and '.join(found)}."
    )


def cautions(ranking: LogRanking) -> list[str]:
    tally = ranking.judged(ranking.leader)
    return [*words.weight_warnings(tally), _left_out(ranking)] if tally.is_estimable else []


def _left_out(ranking: LogRanking) -> str:
    """Rivals whose choices the log lacks. More of the same rows would not help."""
    labels = [
        f.trial.label for f in ranking.finalists[1:] if ranking.judged(f).coverage < WELL_COVERED
    ]
    return f"The log lacks many of the choices of {words.listed(labels)}." if labels else ""
