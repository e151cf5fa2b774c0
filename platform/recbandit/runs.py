"""One configuration, in this process."""

import inspect
import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from recbandit import cluster
from recbandit.environments import build
from recbandit.trained import TrainedPolicy, code_of
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_envs.options import Options
from recbandit_envs.storage import Where
from recbandit_tuning.policies import make_policy, policy_name
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.simulation.measures import Measures
from recbandit_tuning.simulation.simulator import check_run, simulate
from recbandit_tuning.sizes import DEFAULT_SEEDS, DEFAULT_STEPS, MAX_SEEDS
from recbandit_tuning.sweep.user_code import UserCode

if TYPE_CHECKING:
    import pandas as pd

PolicyChoice = str | type[Policy] | Policy


class _Conditions(Options):
    steps: int
    seeds: int = Field(ge=1, le=MAX_SEEDS)
    update_every: int


@dataclass(frozen=True, eq=False, repr=False)
class RunResult(Measures):
    """Means over seeds: `mean_reward`, `final_reward`, and `regret` with its 95% interval."""

    configuration: dict[str, Any]
    trained: TrainedPolicy
    """The policy as the last seed left it."""

    def __repr__(self) -> str:
        return f"RunResult({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"

    def to_dict(self) -> dict[str, Any]:
        """What `recbandit run --json` prints."""
        metrics = {k: None if math.isnan(value) else value for k, value in self.metrics.items()}
        return self.configuration | metrics

    @property
    def curves(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.curve_columns)


def run(
    environment: Environment | Where,
    policy: PolicyChoice,
    steps: int = DEFAULT_STEPS,
    seeds: int = DEFAULT_SEEDS,
    update_every: int = 1,
    **parameters: Any,
) -> RunResult:
    """Simulate `policy`, a name, a class or an instance, for seeds 0 to `seeds` - 1."""
    chosen = _instance(policy, parameters)
    code = None
    with suppress(InputError):  # It can run without, and saving says why it cannot be saved.
        code = code_of(chosen)
    asked = {"steps": steps, "seeds": seeds, "update_every": update_every}
    on = _Conditions.parse(asked, "run")
    built = build(environment)
    check_run(built, chosen, on.steps, on.update_every)
    helpers = chosen.helper_cpus
    with nullcontext() if helpers is None else cluster.connection(helpers):
        outcomes = simulate(built, chosen, on.steps, range(on.seeds), on.update_every)
    names = {"environment": built.name, "policy": policy_name(chosen)}
    configuration = names | dict(on) | chosen.parameters
    trained = TrainedPolicy(built, chosen, code)
    return RunResult.of(outcomes, configuration=configuration, trained=trained)


def check_policy(policy: PolicyChoice, /, **parameters: Any) -> None:
    """Raise AssertionError, saying why, unless `policy` keeps the built-in policies' contract."""
    from recbandit_tuning.policies.contract import check_contract

    check_contract(_instance(policy, parameters))


def _instance(policy: PolicyChoice, parameters: dict[str, Any]) -> Policy:
    if isinstance(policy, str):
        if ":" in policy:
            UserCode.find(policy, [Path.cwd()]).make_importable()
        return make_policy(policy, parameters)
    if isinstance(policy, Policy):
        return type(policy)(**policy.parameters | parameters)
    if not (inspect.isclass(policy) and issubclass(policy, Policy)):
        raise InputError(f"{policy!r} is not a policy's name or a subclass of recbandit.Policy")
    return policy(**parameters)
