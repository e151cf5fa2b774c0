"""The policies that a sweep saves in its folder, and which of them are its winners."""

import logging
import uuid

from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import DamagedError
from recbandit_envs.core.location import Location
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord
from recbandit_tuning.artifacts.policy_folder import (
    POLICY_FOLDER,
    PolicyParts,
    origin_of,
    pack_policy,
)
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.warm_start import learns_from_history
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.plan import Plan
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Trial, slug

log = logging.getLogger("recbandit")


def serving_environment(policy: Policy, environment: Environment) -> Environment:
    """The one that a finalist is saved with. If that has all ratings, they are what it learnt."""
    return environment.with_all_ratings if learns_from_history(policy) else environment


def save_policies(results: Results, plan: Plan) -> None:
    """Save each policy's best configuration, with the snapshot that a worker took of it."""
    code = {entry.policy: entry.code for entry in plan.entries}
    for trial in (finalist.trial for ranking in results.rankings for finalist in ranking.finalists):
        folder = _policy_folder(results, trial)
        if _is_whole(folder):  # It is written once, since its owner may have trained it further.
            continue
        if (snapshot := results.store.snapshot(trial.key)) is not None:
            policy = make_policy(trial.policy, trial.parameters)
            environment = serving_environment(policy, plan.environments[trial.environment])
            record = FeedbackRecord.after(environment, trial.setting.conditions.steps)
            parts = PolicyParts(
                environment, policy, code[trial.policy], plan.files_of(policy), record
            )
            files = pack_policy(parts, plan.evaluators[trial.setting].problem, snapshot, "sweep")
            _make_room(folder)
            POLICY_FOLDER.write(folder, files)
        elif code[trial.policy]:
            log.warning("%s could not be saved; recbandit.check_policy says why", trial.label)
    winners: dict[str, str | None] = {str(trial.setting): None for trial in results.record.trials}
    for ranking in results.rankings:
        if saved := winner_folder(results, ranking):
            winners[str(ranking.setting)] = saved.name
    results.record.winners = winners


def policy_folders(results: Results) -> list[Location]:
    """The finalists that were saved, each setting's from best to worst."""
    folders = (_policy_folder(results, f.trial) for r in results.rankings for f in r.finalists)
    return list(filter(_is_whole, folders))


def winner_folder(results: Results, ranking: Ranking) -> Location | None:
    """None if the winner failed or could not be saved. A runner-up never stands in for it."""
    folder = ranking.winner and _policy_folder(results, ranking.winner.trial)
    return folder if folder and _is_whole(folder) else None


def is_lost(results: Results, ranking: Ranking) -> bool:
    """For a winner that has no folder, whether it had one. Running the sweep again rebuilds it."""
    return bool(ranking.winner and results.record.winners.get(str(ranking.setting)))


def _is_whole(folder: Location) -> bool:
    if stored := POLICY_FOLDER.found(folder):
        try:
            for file in stored.files:
                stored.read(file)
        except DamagedError:
            return False
    return stored is not None


def _make_room(folder: Location) -> None:
    """Clear a damaged policy's folder. What its owner may have taught it is kept beside it."""
    stored = POLICY_FOLDER.found(folder)
    is_unknown = folder.children() and not POLICY_FOLDER.is_marked(folder)
    if is_unknown or (stored and origin_of(stored) != "sweep"):
        aside = folder.parent / f"{folder.name}-damaged-{uuid.uuid4().hex[:6]}"
        folder.copy_to(aside)
        log.warning("%s was damaged and is rebuilt. What it held is in %s", folder, aside)
    folder.delete()


def _policy_folder(results: Results, trial: Trial) -> Location:
    # Titles do not change results, so they are not in the key. But recommendations show them.
    mark = digest(trial.key, results.record.environments[trial.environment]["names_digest"])
    name = f"{trial.setting.slug}-{slug(trial.policy.rpartition(':')[2].lower())}-{mark[:8]}"
    return results.store.folder / "policies" / name
