"""Which evaluator suits the evidence that an environment holds."""

from recbandit_envs.core.errors import InputError
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.passes import visit_counts
from recbandit_envs.world.rewards import UnknownReward
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import Evaluator
from recbandit_tuning.evaluation.simulation import Simulation


def evaluator_for(environment: Environment, conditions: Conditions) -> Evaluator:
    if environment.log:
        from recbandit_tuning.evaluation.off_policy import OffPolicy

        return OffPolicy(environment, conditions)
    if isinstance(environment.reward, UnknownReward):
        raise InputError(
            "this is a served policy's environment, which has no rewards to judge policies by; "
            "give the one that it was built from"
        )
    return Simulation(environment, conditions)


def real_evaluator_for(environment: Environment, conditions: Conditions) -> Evaluator | None:
    """The evaluator on its users' held-out feedback, if any user has enough of that."""
    observed = environment.observed
    if observed is None or not visit_counts(observed, conditions.slate).any():
        return None
    return Simulation(observed, conditions)


def default_steps(environment: Environment) -> int:
    """A log is taken whole."""
    return len(environment.log) if environment.log else Conditions.steps
