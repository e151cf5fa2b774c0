"""A ranking in a few sentences: the verdict, what was gained, and how far to believe it."""

from recbandit.reporting import words
from recbandit.reporting.log_conclusions import log_sentences
from recbandit_tuning.registry import NOT_LEARNING
from recbandit_tuning.sweep.fresh_seeds import ENOUGH_SEEDS
from recbandit_tuning.sweep.log_ranking import LogRanking
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.store import Overview


def conclusions(results: Results) -> list[str]:
    return [conclusion(ranking, results.overview(ranking.setting)) for ranking in results.rankings]


def conclusion(ranking: Ranking, facts: Overview) -> str:
    """`facts` has the reference levels of the ranking's setting."""
    cut = " (cut to one pass)" if facts.get("cut_from") else ""
    if ranking.absent_leader:
        name = ranking.absent_leader.title
        sentences = [f"there is no winner. {name} led, but did not finish its fresh seeds."]
    else:
        if isinstance(ranking, LogRanking):
            sentences = log_sentences(ranking, facts["arms"])
        else:
            sentences = [_verdict(ranking), _gains(ranking), _real_feedback(ranking, facts)]
            sentences.append(_below_best_arm(ranking, facts))
        if ranking.absent:
            sentences.append(f"Left out for lack of results: {words.listed(ranking.absent)}.")
        if ranking.failed:
            sentences.append(
                f"These failed: {words.listed([trial.title for trial in ranking.failed])}."
            )
    sentences.append(words.failed_fidelity(facts))
    return f"On {ranking.setting}{cut}: {' '.join(filter(None, sentences))}"


def _verdict(ranking: Ranking) -> str:
    leader, *tied = ranking.tied
    name, samples = leader.trial.title, ranking.seeds
    if ranking.leads_by_default:
        return f"there is no winner. {name} leads, but not every trial has run."
    if ranking.verdict is None:
        return f"there is no winner. {name} leads, but real feedback is against it."
    if ranking.verdict == "best":
        return f"{name} is best."
    if ranking.is_clear and ranking.untested:
        return f"{name} leads, but not every trial has run."
    if ranking.is_clear:
        advice = f"set fresh_seeds: {ENOUGH_SEEDS}"
        return f"{name} leads, but its lead may be luck with so few seeds; {advice}."
    if len(ranking.finalists) == 1:
        return f"{name} leads, and no other policy competes."
    if not tied:
        return f"{name} leads, but real feedback does not confirm it."
    others = words.listed([finalist.trial.label for finalist in tied])
    if ranking.objective.over_users:
        return f"{name} leads, but real feedback cannot tell it from {others}."
    if samples == 1:
        return f"{name} leads, but one seed cannot separate policies."
    return f"{name} leads, but {samples} fresh seeds cannot separate it from {others}."


def _gains(ranking: Ranking) -> str:
    """The leader's reward, and its gain over the baseline and the best that does not learn."""
    leader, is_real = ranking.leader, ranking.objective.over_users
    reward = -leader.losses.mean() if is_real else leader.fresh.mean_reward
    static = (rival for rival in ranking.finalists[1:] if rival.trial.policy in NOT_LEARNING)
    strongest = ranking.incumbent if is_real else next(static, None)
    rivals = {
        rival.trial.key: rival
        for rival in (ranking.baseline, strongest)
        if rival and rival.trial.key != leader.trial.key
    }
    gains = [
        words.gain(ranking.gain(leader, rival), rival.trial.label) for rival in rivals.values()
    ]
    baseline = ranking.baseline
    if not is_real and baseline and ranking.gain(leader, baseline).is_positive:
        share = 1 - leader.fresh.regret / baseline.fresh.regret
        digits = 0 if 0.01 <= share <= 0.99 else 2  # So that it is not rounded to none or all.
        gains[0] += f", with {share:.{digits}%} less regret"
    evidence = "On users' held-out feedback" if is_real else "In simulation"
    listed = f": {', and '.join(gains)}" if gains else ""
    return f"{evidence} it earns {words.reward(reward)} a step{listed}."


def _real_feedback(ranking: Ranking, facts: Overview) -> str:
    if ranking.objective.over_users:
        return ""
    if not ranking.has_real_feedback:
        lack = "Users have too little" if "history_ratings" in facts else "There is no"
        return f"{lack} held-out feedback, so this is about the simulation alone."
    gain, incumbent = ranking.real_gain, ranking.incumbent
    if not (gain and incumbent):
        return "It has no check on real feedback."
    agreement = "agrees" if gain.is_positive else "disagrees" if gain.is_negative else "cannot tell"
    return f"Real feedback {agreement}: there it earns {words.gain(gain, incumbent.trial.label)}."


def _below_best_arm(ranking: Ranking, facts: Overview) -> str:
    """Where there is a history, `popular` has played that part. Without regret, a gap is luck."""
    fresh = ranking.leader.fresh
    if "history_ratings" in facts or fresh.mean_reward >= facts["best_arm"] or not fresh.regret:
        return ""
    kind = "arm" if ranking.setting.conditions.slate == 1 else "slate"
    fixed = f"{words.best_arm(facts)}, which earns {words.reward(facts['best_arm'])}"
    return f"It earns less than the best single {kind}: {fixed}."
