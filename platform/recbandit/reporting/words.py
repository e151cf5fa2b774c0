"""Sentences and cells that the terminal and the report share."""

import math
from typing import Any

from recbandit_envs.world.facts import Description


def headroom(facts: Description) -> str:
    gain = max(0.0, facts["oracle"] - facts["best_arm"])
    way = "personalising" if facts["users"] else "following the drift"
    return (
        f"The headroom for {way} is {gain:.3f} a step: the oracle earns {facts['oracle']:.3f}, "
        f"always showing {facts['best_arm_title']} earns {facts['best_arm']:.3f}, and a random "
        f"choice earns {facts['random']:.3f}."
    )


def fidelity(facts: Description) -> str:
    found = facts["fidelity"]
    if found is None:
        return "There are no users' ratings to test the reward against."
    if found["rmse"] >= found["mean_rmse"]:
        verdict = "It predicts real ratings worse than a constant does"
        verdict += "; consider reward: fitted." if facts["reward"] == "cosine" else "."
    elif found["rmse"] > 0.98 * found["bias_rmse"]:
        verdict = "Biases alone do about as well, or better."
    else:
        verdict = "It captures tastes that biases alone miss."
    correlation = (
        "" if found["correlation"] is None else f" (correlation {found['correlation']:.2f})"
    )
    return (
        f"On {found['ratings']:,} held-out ratings, the reward has an RMSE of {found['rmse']:.3f}"
        f"{correlation}, the mean rating {found['mean_rmse']:.3f}, and user and item biases "
        f"{found['bias_rmse']:.3f}. {verdict}"
    )


def sizes(facts: Description) -> str:
    if facts["users"]:
        listed = f"{facts['users']:,} users, {facts['arms']:,} arms, {facts['features']:,} features"
    else:
        listed = f"{facts['arms']:,} arms, {facts['periods']:,} periods"
    origin = " (synthetic data)" if facts.get("synthetic") else ""
    return f"{facts['name']}{origin}: {listed}, {facts['reward']} reward."


def remarks(facts: Description) -> list[str]:
    causes = [f"{count:,} ({cause.replace('_', ' ')})" for cause, count in facts["dropped"].items()]
    return [*([f"Rows dropped: {', '.join(causes)}."] if causes else []), *facts["notes"]]


def interval(mean: float | None, high: float | None, sign: str = "") -> str:
    """A mean with its 95% margin."""
    if mean is None:
        return ""
    margin = "" if high is None or math.isnan(high) else f" \N{PLUS-MINUS SIGN} {high - mean:,.1f}"
    return f"{mean:{sign},.1f}{margin}"


def cells(row: dict[str, Any]) -> dict[str, str]:
    """A summary row's figures, as text."""

    def spread(name: str, sign: str = "") -> str:
        return interval(row.get(name), row.get(f"{name}_high"), sign)

    return {
        "regret": spread("regret") or row["status"],
        "vs baseline": spread("vs_baseline", "+") if row.get("vs_baseline") else "",
        "final reward": f"{row['final_reward']:.3f}" if "final_reward" in row else "",
        "on fresh seeds": spread("fresh_regret"),
    }


def spreadsheet_text(value: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula."""
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_risky else value
