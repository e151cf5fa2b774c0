"""Sentences that the terminal and the report share."""

import math
from typing import TYPE_CHECKING, Any

from recbandit_envs.core.facts import Description

if TYPE_CHECKING:
    from recbandit_tuning.evaluation.statistics import Estimate
    from recbandit_tuning.evaluation.tallies import Tally


def reward(value: float) -> str:
    """Three decimals, or enough for two figures of something as small as a gain in clicks."""
    if math.isnan(value):
        return "unknown"
    size = max(abs(value), 1e-5) if round(value, 6) else 1.0
    return f"{round(value, 6) + 0.0:.{max(3, 1 - math.floor(math.log10(size)))}f}"


def roughly(count: float) -> str:
    """To two figures."""
    return f"{float(f'{count:.2g}'):,.0f}"


def listed(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} others"


def gain(found: "Estimate", over: str) -> str:
    mean, low, high = found if found.mean >= 0 else (-found.mean, -found.high, -found.low)
    text = f"{reward(mean)} {'more' if found.mean >= 0 else 'less'} than {over}"
    if math.isnan(low):  # There is one seed, or one user.
        return text
    return f"{text} (95% interval {reward(low)} to {reward(high)})"


def weight_warnings(tally: "Tally") -> list[str]:
    """What a mean weight that is clearly not 1 says of a log."""
    opening = f"Its mean weight is {tally.mean_weight.mean:.2g}, where it should be 1"
    if tally.is_overweight:
        return [f"{opening}: the propensities are too small, or most items were never shown."]
    if tally.coverage < 1:
        cause = "the log lacks some of its choices, or the propensities are too large"
        return [f"{opening}: {cause}. The interval lets those choices pay anything."]
    return []


def best_arm(facts: Description) -> str:
    return f"always showing {facts['best_arm_title']}"


def headroom(facts: Description, when: str = "a step") -> str:
    if "logged_reward" in facts:
        least = f"{facts['least_propensity']:.2g}"
        earned = reward(facts["logged_reward"])
        return f"The logging policy earns {earned} a row, and its least propensity is {least}."
    gain = max(0.0, facts["oracle"] - facts["best_arm"])
    way = "personalising" if facts["users"] else "following the drift"
    opening = f"The headroom for {way} is {reward(gain)} {when}:"
    if facts["reward"] == "observed":  # Its oracle knows each rating, noise and all.
        opening = f"These are rewards {when}, with a hindsight that no policy has:"
    return (
        f"{opening} the oracle earns {reward(facts['oracle'])}, {best_arm(facts)} earns "
        f"{reward(facts['best_arm'])}, and a random choice earns {reward(facts['random'])}."
    )


def failed_fidelity(facts: Description) -> str:
    """A warning if the reward fails its test, which is to beat a constant."""
    found = facts["fidelity"]
    if found is None or found["rmse"] < found["mean_rmse"]:
        return ""
    how = "worse than" if found["rmse"] > 1.001 * found["mean_rmse"] else "no better than"
    return (
        f"The reward fails its fidelity test: it predicts real ratings {how} a constant does"
        f"{'; consider reward: fitted' if facts['reward'] == 'cosine' else ''}."
    )


def fidelity(facts: Description) -> str:
    found = facts["fidelity"]
    if "logged_reward" in facts:
        return "The rewards are real, so there is no model to test."
    if facts["reward"] == "observed":
        return "The rewards are users' real held-out feedback, so there is no model to test."
    if found is None:
        return "There are no users' ratings to test the reward against."
    verdict = "It captures tastes that biases alone miss."
    if found["rmse"] > 0.98 * found["bias_rmse"]:
        verdict = "Biases alone do about as well, or better."
    correlation = (
        "" if found["correlation"] is None else f" (correlation {found['correlation']:.2f})"
    )
    return (
        f"On {found['ratings']:,} unseen ratings, the reward has an RMSE of {found['rmse']:.3f}"
        f"{correlation}, the mean rating {found['mean_rmse']:.3f}, and user and item biases "
        f"{found['bias_rmse']:.3f}. {failed_fidelity(facts) or verdict}"
    )


def sizes(facts: Description) -> str:
    counts = {"user": facts["users"], "arm": facts["arms"], "feature": facts["features"]}
    counts["period"] = facts["periods"] if facts["periods"] > 1 else 0
    listed = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    if "rows" in facts:
        slates = f", slates of {facts['slate']:,}" if facts["slate"] > 1 else ""
        return f"{facts['name']}: a log of {counted(facts['rows'], 'row')}, with {listed}{slates}."
    origin = " (synthetic data)" if facts.get("synthetic") else ""
    return f"{facts['name']}{origin}: {listed}, {facts['reward']} reward."


def history(facts: Description) -> list[str]:
    """What policies know beforehand, and how long a run can be, where that applies."""
    sentences = []
    if "history_ratings" in facts:
        known, later = facts["history_ratings"], facts["held_out_ratings"]
        sentences.append(f"Policies start from {known:,} ratings, and {later:,} are held out.")
    if "pass_steps" in facts:
        steps = facts["pass_steps"]
        why = "Users come when they did" if facts["periods"] > 1 else "Nobody is shown an arm twice"
        sentences.append(f"{why}, so a run has at most {steps:,} steps.")
    return sentences


def remarks(facts: Description) -> list[str]:
    causes = [f"{count:,} ({cause.replace('_', ' ')})" for cause, count in facts["dropped"].items()]
    dropped = [f"Rows dropped: {', '.join(causes)}."] if causes else []
    return [*history(facts), *dropped, *facts["notes"]]


def bounds(mean: float, low: float, high: float, sign: str = "") -> str:
    """A reward with the ends of its interval, which on a log is not symmetric."""
    return f"{sign if mean >= 0 else ''}{reward(mean)} {ends(low, high)}".strip()


def ends(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"({reward(low)} to {reward(high)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spreadsheet_text(value: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula."""
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_risky else value
