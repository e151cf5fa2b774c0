"""A ranking in one sentence."""

from recbandit_tuning.sweep.ranking import Ranking


def conclusion(ranking: Ranking) -> str:
    if ranking.absent_leader:
        cause = f"{ranking.absent_leader.title} led, but did not finish its fresh seeds"
        return f"On {ranking.setting}: there is no winner. {cause}."
    absent = f" Left out for lack of results: {_listed(ranking.absent)}." if ranking.absent else ""
    return f"On {ranking.setting}: {_verdict(ranking)}{_gain(ranking)}.{absent}"


def _verdict(ranking: Ranking) -> str:
    leader, *tied = ranking.tied
    name, values = leader.trial.title, ranking.objective.values(leader.fresh)
    if len(ranking.finalists) == 1:
        return f"{name} has {_metric(ranking)} {values.mean():,.1f}; no other policy competes"
    if len(values) == 1:
        return f"{name} leads, but one seed cannot separate policies"
    if tied:
        others = _listed([finalist.trial.label for finalist in tied])
        return f"{name} leads, but {len(values)} fresh seeds cannot separate it from {others}"
    return f"{name} is best"


def _gain(ranking: Ranking) -> str:
    """The leader's gain over the baseline, if it is clear that there is one."""
    leader, *tied = ranking.tied
    gap, baseline = ranking.against_baseline(leader), ranking.baseline
    if not (gap and gap.is_negative and baseline):
        return ""
    share = -gap.mean / abs(ranking.objective.loss(baseline.fresh))
    digits = 0 if 0.01 <= share <= 0.99 else 2  # So that it is not rounded to none or all.
    direction, noun = ("less", "saving") if ranking.objective.minimise else ("more", "gain")
    return (
        f"{'; it has' if tied else ', with'} {share:.{digits}%} {direction} {_metric(ranking)} "
        f"than {baseline.trial.label} (a {noun} of {-gap.mean:,.1f}, "
        f"95% interval {-gap.high:,.1f} to {-gap.low:,.1f})"
    )


def _metric(ranking: Ranking) -> str:
    return ranking.objective.metric.replace("_", " ")


def _listed(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} others"
