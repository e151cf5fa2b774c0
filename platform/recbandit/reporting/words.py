"""Sentences and cells that the terminal and the report share."""

import math
from collections.abc import Callable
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
        f"On {found['ratings']:,} held-out ratings, the reward has an RMSE of {found['rmse']:.3f}"
        f"{correlation}, the mean rating {found['mean_rmse']:.3f}, and user and item biases "
        f"{found['bias_rmse']:.3f}. {failed_fidelity(facts) or verdict}"
    )


def sizes(facts: Description) -> str:
    if "rows" in facts:
        counts = [
            f"{facts[name]:,} {name}" for name in ("users", "arms", "features") if facts[name]
        ]
        counts += [f"{facts['periods']:,} periods"] * (facts["periods"] > 1)
        counts += [f"slates of {facts['slate']:,}"] * (facts["slate"] > 1)
        return f"{facts['name']}: a log of {facts['rows']:,} rows, with {', '.join(counts)}."
    listed = f"{facts['arms']:,} arms"
    if facts["users"]:
        listed = f"{facts['users']:,} users, {listed}, {facts['features']:,} features"
    if facts["periods"] > 1 or not facts["users"]:
        listed += f", {facts['periods']:,} periods"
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


def interval(mean: float | None, high: float | None, sign: str = "") -> str:
    """A mean with its 95% margin."""
    return "" if mean is None else f"{mean:{sign},.1f}{_margin(mean, high, '{:,.1f}'.format)}"


def reward_interval(mean: float | None, high: float | None, sign: str = "") -> str:
    """Like `interval`, for a reward a step."""
    if mean is None:
        return ""
    return f"{sign if mean >= 0 else ''}{reward(mean)}{_margin(mean, high, reward)}"


def bounds(mean: float | None, low: Any = None, high: Any = None, sign: str = "") -> str:
    """A reward with the ends of its interval, which on a log is not symmetric."""
    if mean is None:
        return ""
    ends = "" if math.isnan(low) else f" ({reward(low)} to {reward(high)})"
    return f"{sign if mean >= 0 else ''}{reward(mean)}{ends}"


def _margin(mean: float, high: float | None, text: Callable[[float], str]) -> str:
    return "" if high is None or math.isnan(high) else f" \N{PLUS-MINUS SIGN} {text(high - mean)}"


def cells(row: dict[str, Any], on_log: bool) -> dict[str, str]:
    """A summary row's figures, as text."""

    def spread(name: str, sign: str = "") -> str:
        return interval(row.get(name), row.get(f"{name}_high"), sign)

    def ends(name: str, stem: str = "", sign: str = "") -> str:
        low, high = (row.get(f"{stem or name}_{end}") for end in ("low", "high"))
        return bounds(row.get(name), low, high, sign)

    if on_log:
        return {
            "mean reward": ends("mean_reward", "reward") or row["status"],
            "doubly robust": reward(row["doubly_robust"]) if "doubly_robust" in row else "",
            "effective rows": f"{row['effective_rows']:,.0f}" if "effective_rows" in row else "",
            "real reward": reward(row["real_reward"]) if "real_reward" in row else "",
            "vs logged": ends("vs_logged", sign="+"),
        }
    return {
        "regret": spread("regret") or row["status"],
        "vs baseline": spread("vs_baseline", "+") if row.get("vs_baseline") else "",
        "final reward": reward(row["final_reward"]) if "final_reward" in row else "",
        "on fresh seeds": spread("fresh_regret"),
        "real reward": reward_interval(row.get("real_reward"), row.get("real_reward_high")),
    }


def spreadsheet_text(value: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula."""
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_risky else value
