"""Bringing a built-in policy's snapshot from an earlier format version up to the present one."""

from typing import Any

import numpy as np

from recbandit_tuning.artifacts.snapshots import Snapshot


def upgraded(snapshot: Snapshot, version: int, policy: str, parameters: dict[str, Any]) -> Snapshot:
    if version == 1:  # It kept several fields as the rows of one array.
        if policy in ("thompson", "its", "adaptive-its"):
            snapshot = _gaussian(dict(snapshot), is_adaptive=policy == "adaptive-its")
        if policy in ("linucb", "lints"):
            snapshot = _linear(snapshot, is_shared=parameters["model"] == "shared")
        if policy in ("a2c", "dqn", "ppo") and "waiting.arms" in snapshot:
            return snapshot | {"waiting.positions": np.zeros_like(snapshot["waiting.arms"])}
    if policy == "adaptive-its":  # One that was saved without widths had the same for every arm.
        return {"state.widths": np.ones_like(snapshot["state.beliefs.pulls"])} | snapshot
    if policy in ("linucb", "lints"):  # One that was saved without a shift had started cold.
        cold = {f"state.shift.{name}": np.zeros(1) for name in ("size", "rewards_seen")}
        return cold | snapshot
    return snapshot


def _gaussian(old: Snapshot, is_adaptive: bool) -> Snapshot:
    names = ("pulls", "totals", "history", "history_weight", "blend", "centres", "spreads")
    new = {f"state.beliefs.{n}": row for n, row in zip(names, old.pop("state.arms"), strict=True)}
    noise = old.pop("state.noise")
    if is_adaptive:
        new |= _noise(*noise[1:])
        new["level_variance"], new["log_likelihood"] = old.pop("doubt"), old.pop("fit")
    return old | new


def _linear(old: Snapshot, is_shared: bool) -> Snapshot:
    new = {"state.weights": old["state.weights"], "state.roots": old["state.roots"].T}
    if is_shared:
        means = old["state.arm_means"]
        new["state.mean_inputs"] = means[:-2]
        new["state.mean_rewards"], new["state.pulls"] = means[-2:]
    return new | _noise(*old["state.noise"])


def _noise(squared_errors: float, errors_seen: float) -> Snapshot:
    return {
        "state.noise.squared_errors": np.array([squared_errors]),
        "state.noise.errors_seen": np.array([errors_seen]),
    }
