"""A setting's answer: what to use, what that gains, and how far to believe it."""

from dataclasses import dataclass, field

from recbandit.reporting import log_conclusions, words
from recbandit_tuning.registry import NOT_LEARNING
from recbandit_tuning.sweep.fresh_seeds import ENOUGH_SEEDS
from recbandit_tuning.sweep.log_ranking import LogRanking
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.store import Overview
from recbandit_tuning.sweep.trial import Setting


@dataclass
class Answer:
    title: str
    """The setting's."""
    headline: str
    """What to do, in a few words."""
    verdict: str
    """It follows a colon, so it has no capital."""
    gain: str = ""
    real_feedback: str = ""
    cautions: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        sentences = (self.verdict, self.gain, self.real_feedback, *self.cautions)
        return f"On {self.title}: {' '.join(filter(None, sentences))}"


def conclusions(results: Results) -> list[str]:
    return [str(answer_of(results, setting)) for setting in results.labels]


def answer_of(results: Results, setting: Setting) -> Answer:
    facts, ranking = results.overview(setting), results.ranking(setting)
    title = results.title(setting) + (" (cut to one pass)" if facts.get("cut_from") else "")
    if ranking is None:
        return Answer(title, "No winner", f"there is no winner. {_why_unranked(results, setting)}")
    answer = Answer(title, _headline(ranking), "")
    if ranking.absent_leader:
        name = ranking.absent_leader.title
        answer.verdict = f"there is no winner. {name} led, but did not finish its fresh seeds."
    elif isinstance(ranking, LogRanking):
        answer.verdict = log_conclusions.verdict(ranking, facts["arms"])
        answer.gain = log_conclusions.gains(ranking)
        answer.cautions = log_conclusions.cautions(ranking)
    else:
        answer.verdict, answer.gain = _verdict(ranking), _gains(ranking)
        answer.real_feedback = _real_feedback(ranking, facts)
        answer.cautions = [_challenge(ranking), _below_best_arm(ranking, facts)]
    if ranking.absent:
        answer.cautions.append(f"Left out for lack of results: {words.listed(ranking.absent)}.")
    for opening, trials in (("These failed", ranking.failed), ("Yet to run", ranking.unfinished)):
        if trials:
            answer.cautions.append(f"{opening}: {words.listed([t.title for t in trials])}.")
    answer.cautions = list(filter(None, [*answer.cautions, words.failed_fidelity(facts)]))
    return answer


def _why_unranked(results: Results, setting: Setting) -> str:
    trials = [t for t in results.record.trials if t.setting == setting and t.policy != "oracle"]
    if not trials:
        return "Only the oracle was asked for."
    if all(map(results.error, trials)):
        return "Every trial failed."
    return "No policy has finished its fresh seeds."


def _headline(ranking: Ranking) -> str:
    leader = ranking.leader
    if ranking.verdict == "best":
        if ranking.challenger:
            return f"Try both {leader.trial.title} and {ranking.challenger.trial.title}"
        return f"{'Keep' if leader is ranking.baseline else 'Use'} {leader.trial.title}"
    if ranking.verdict is None:
        is_unknown = leader.tally and not (ranking.leads_by_default or leader.tally.is_estimable)
        return "Cannot tell" if is_unknown else "No winner"
    if isinstance(ranking, LogRanking) and not ranking.beats_logging:
        return f"Cannot tell {leader.trial.label} from {log_conclusions.LOGGER}"
    if tied := [rival.trial.label for rival in ranking.tied[1:]]:
        return f"Cannot tell {leader.trial.label} from {words.listed(tied)}"
    return f"Cannot tell whether {leader.trial.label} is best"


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


def _challenge(ranking: Ranking) -> str:
    """Each kind of evidence has its bias, so only people can settle this."""
    leader, rival = ranking.leader, ranking.challenger
    if not (rival and (gain := ranking.gain_on_real_feedback(rival, leader))):
        return ""
    return (
        f"Real feedback prefers {rival.trial.title}, which earns "
        f"{words.gain(gain, leader.trial.label)} there. To rank on it alone, set reward: observed."
    )


def _below_best_arm(ranking: Ranking, facts: Overview) -> str:
    """Where there is a history, `popular` has played that part. Without regret, a gap is luck."""
    fresh = ranking.leader.fresh
    if "history_ratings" in facts or fresh.mean_reward >= facts["best_arm"] or not fresh.regret:
        return ""
    kind = "arm" if ranking.setting.conditions.slate == 1 else "slate"
    fixed = f"{words.best_arm(facts)}, which earns {words.reward(facts['best_arm'])}"
    return f"It earns less than the best single {kind}: {fixed}."
