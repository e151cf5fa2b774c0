"""One configuration, in this process."""

import inspect
import math
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from recbandit import cluster
from recbandit.environments import build
from recbandit.reporting.columns import parameter_columns
from recbandit.serving.lineage import Lineage
from recbandit.serving.trained import TrainedPolicy
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import output_location
from recbandit_envs.core.location import Where
from recbandit_envs.core.options import Options
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord
from recbandit_tuning.artifacts.parameter_files import files_of, located, path_parameters
from recbandit_tuning.artifacts.policy_folder import PolicyParts
from recbandit_tuning.artifacts.user_code import UserCode, code_of
from recbandit_tuning.conditions import CONDITIONS, DEFAULT_SEEDS, MAX_SEEDS, Conditions
from recbandit_tuning.evaluation.evaluator import LogKeeper, Watch, evaluate
from recbandit_tuning.evaluation.evidence import default_steps, evaluator_for
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.policies.built_in import traits
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import Policy, instance_of
from recbandit_tuning.registry import make_policy, policy_class, policy_name

if TYPE_CHECKING:
    import pandas as pd

PolicyChoice = str | type[Policy] | Policy
_LIMITS: dict[str, Any] = {
    name: (int, Field(about.default, ge=1, le=about.most)) for name, about in CONDITIONS.items()
}
_Size = create_model("_Size", __base__=Options, **_LIMITS, seeds=(int, Field(ge=1, le=MAX_SEEDS)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RunResult(Measures):
    """Means over seeds: `mean_reward`, `final_reward` and `regret`, with 95% intervals.

    A log has no regret, but `doubly_robust`, `logged_reward`, `effective_rows` and `mean_weight`.
    """

    configuration: dict[str, Any]
    parts: PolicyParts

    @cached_property
    def trained(self) -> TrainedPolicy:
        """The policy as the last seed left it."""
        return TrainedPolicy(*self.parts, Lineage.of(self.parts.policy, "run"))

    def __repr__(self) -> str:
        return f"RunResult({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"

    def to_dict(self) -> dict[str, Any]:
        """What `recbandit run --json` prints."""
        values = (self.configuration | self.metrics).items()
        return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values}

    @property
    def curves(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.curve_columns)


def run(
    environment: Environment | Where,
    policy: PolicyChoice,
    steps: int | None = None,
    seeds: int = DEFAULT_SEEDS,
    update_every: int = Conditions.update_every,
    *,
    log_file: Where | None = None,
    **options: Any,
) -> RunResult:
    """Evaluate `policy`, a name, a class or an instance, for seeds 0 to `seeds` - 1.

    `options` are the policy's parameters, and any other condition of the run, such as `slate`.
    `log_file` names a new Parquet or CSV file for all that the last seed showed and was paid.
    `steps` is 100,000 by default, or all of a log's rows. If it is cut to one pass or to the log,
    the result has `steps_asked` too.
    """
    asked = {"steps": steps, "seeds": seeds, "update_every": update_every}
    asked |= {name: options.pop(name) for name in CONDITIONS if name in options}
    chosen, code = _instance(policy, options), None
    with suppress(InputError):  # It can run without, and saving says why it cannot be saved.
        code = code_of(chosen)
    files = files_of(chosen)
    size = dict(_Size.parse({k: v for k, v in asked.items() if v is not None}, "run"))
    built = build(environment)
    size["steps"] = size["steps"] if steps else default_steps(built)
    evaluator = evaluator_for(built, Conditions.of(size))
    evaluator.check(chosen)

    watches: dict[int, Watch] = {}
    with ExitStack() as stack:
        if log_file is not None:
            from recbandit_envs.core.log_file import log_writer

            if built.is_log:
                raise InputError(
                    "a policy shows nothing when it is judged on a log, so it has none"
                )
            name = digest(built.digest, repr(chosen), size)
            writer = log_writer(output_location(log_file), built, name, built.closes_arms)
            watches[size["seeds"] - 1] = LogKeeper(stack.enter_context(writer))
        if (helpers := traits(chosen).helper_cpus()) is not None:
            stack.enter_context(cluster.connection(helpers))
        outcomes = evaluate(evaluator, chosen, range(size["seeds"]), watches)

    if evaluator.conditions.steps < size["steps"]:
        size |= {"steps": evaluator.conditions.steps, "steps_asked": size["steps"]}
    size["slate"] = evaluator.conditions.slate
    names = {"environment": built.name, "policy": policy_name(chosen)}
    configuration = names | size | parameter_columns(parameters_of(chosen))
    parts = PolicyParts(built, chosen, code, files, FeedbackRecord.after(built, size["steps"]))
    return RunResult.of(outcomes, configuration=configuration, parts=parts)


def check_policy(policy: PolicyChoice, /, **parameters: Any) -> None:
    """Raise AssertionError, saying why, unless `policy` keeps the built-in policies' contract."""
    from recbandit_tuning.contract import check_contract

    check_contract(_instance(policy, parameters))


def _instance(policy: PolicyChoice, parameters: dict[str, Any]) -> Policy:
    if isinstance(policy, str) and ":" in policy:
        UserCode.find(policy, [Path.cwd()]).make_importable()
    if isinstance(policy, Policy):
        policy, parameters = type(policy), parameters_of(policy) | parameters
    kind = policy_class(policy) if isinstance(policy, str) else policy
    if not (inspect.isclass(kind) and issubclass(kind, Policy)):
        raise InputError(f"{policy!r} is not a policy's name or a subclass of recbandit.Policy")
    parameters |= {k: located(parameters[k]) for k in path_parameters(kind) if k in parameters}
    return (
        make_policy(policy, parameters)
        if isinstance(policy, str)
        else instance_of(kind, parameters)
    )
