"""The files that are made from a sweep's results."""

import logging
from collections.abc import Iterable

import pandas as pd

from recbandit.reporting.words import spreadsheet_text
from recbandit.trained import MANIFEST, write_policy
from recbandit_envs.digests import digest
from recbandit_envs.storage import Location
from recbandit_tuning.policies import make_policy
from recbandit_tuning.sweep.plan import Plan
from recbandit_tuning.sweep.results import Ranking, Results
from recbandit_tuning.sweep.trial import Trial, slug

log = logging.getLogger("recbandit")
OUTPUTS = ("summary.csv", "curves.csv", "report.html", "figures")
RECEIPT = ".made.json"


def write_outputs(results: Results) -> None:
    from recbandit.reporting.page import render

    folder = results.store.folder
    (folder / "summary.csv").write(_csv(results.summary))
    (folder / "curves.csv").write(_csv(results.curves))
    html, figures = render(results)
    for name, content in figures.items():
        (folder / "figures" / name).write(content)
    _prune(folder / "figures", figures)
    (folder / "report.html").write(html)


def save_policies(results: Results, plan: Plan) -> None:
    """Save each policy's best configuration, as its first fresh seed left it."""
    code = {entry.policy: entry.code for entry in plan.spec.entries}
    for trial in (finalist.trial for ranking in results.rankings for finalist in ranking.finalists):
        folder = _policy_folder(results, trial)
        # A folder is written once, since its owner may have trained the policy further.
        if folder.holds(MANIFEST) and (folder / MANIFEST).read_record():
            continue
        if (snapshot := results.store.snapshot(trial.key)) is not None:
            policy = make_policy(trial.policy, trial.parameters)
            environment = plan.environments[trial.environment]
            write_policy(folder, environment, policy, trial.steps, snapshot, code[trial.policy])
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
    return [folder for folder in folders if folder.holds(MANIFEST)]


def winner_folder(results: Results, ranking: Ranking) -> Location | None:
    """None if the winner failed or could not be saved. A runner-up never stands in for it."""
    folder = ranking.winner and _policy_folder(results, ranking.winner.trial)
    return folder if folder and folder.holds(MANIFEST) else None


def _policy_folder(results: Results, trial: Trial) -> Location:
    # Ids and titles do not change results, so they are not in the key. Recommendations show them.
    mark = digest(trial.key, results.record.environments[trial.environment]["names_digest"])
    name = f"{trial.setting.slug}-{slug(trial.policy.rpartition(':')[2].lower())}-{mark[:8]}"
    return results.store.folder / "policies" / name


def _prune(folder: Location, current: Iterable[str]) -> None:
    """Delete what an earlier report made and this one did not. Other files are the user's."""
    receipt = folder / RECEIPT
    for name in set(receipt.read_record()["names"] if receipt.exists() else ()) - set(current):
        (folder / name).delete()
    receipt.write_record({"names": sorted(current)})


def _csv(table: pd.DataFrame) -> str:
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(spreadsheet_text)
    return safe.to_csv(index=False)
