"""Bandit experiments on recommendation data."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Ray and MLflow read these when they are imported. A user's own setting stands.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")

if TYPE_CHECKING:
    from recbandit.environments import build, load
    from recbandit.runs import RunResult, check_policy, run
    from recbandit.serving.trained import TrainedPolicy, load_policy
    from recbandit.sweeps import SweepResult, report, sweep
    from recbandit_envs.core.errors import InputError
    from recbandit_envs.core.log import Log
    from recbandit_envs.core.problem import Problem
    from recbandit_envs.core.request import Request
    from recbandit_envs.registration import register_with_rllib
    from recbandit_envs.world.environment import Environment
    from recbandit_tuning.policies.policy import Policy

__all__ = [
    "Environment",
    "InputError",
    "Log",
    "Policy",
    "Problem",
    "Request",
    "RunResult",
    "SweepResult",
    "TrainedPolicy",
    "build",
    "check_policy",
    "load",
    "load_policy",
    "register_with_rllib",
    "report",
    "run",
    "sweep",
]

_MODULES = {
    "recbandit.environments": ("build", "load"),
    "recbandit.runs": ("RunResult", "check_policy", "run"),
    "recbandit.sweeps": ("SweepResult", "report", "sweep"),
    "recbandit.serving.trained": ("TrainedPolicy", "load_policy"),
    "recbandit_envs.world.environment": ("Environment",),
    "recbandit_envs.core.errors": ("InputError",),
    "recbandit_envs.registration": ("register_with_rllib",),
    "recbandit_tuning.policies.policy": ("Policy",),
    "recbandit_envs.core.problem": ("Problem",),
    "recbandit_envs.core.log": ("Log",),
    "recbandit_envs.core.request": ("Request",),
}


def __getattr__(name: str) -> Any:
    """Import a name when it is first used, so that each command loads only what it needs."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'recbandit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
