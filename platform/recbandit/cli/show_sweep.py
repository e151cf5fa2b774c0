"""What `sweep` and `report` print."""

from recbandit.cli.text import say, table
from recbandit.reporting import cells, loading, words
from recbandit.reporting.conclusions import answer_of
from recbandit.reporting.tables import Row, Tables
from recbandit.sweeps import SweepResult
from recbandit.tracking import server
from recbandit_envs.core.location import Location
from recbandit_tuning.sweep.plan import Plan
from recbandit_tuning.sweep.saved_policies import winner_folder
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import Setting, Trial

MOST_TRIALS = 15
IN_THE_REPORT = {"fresh_reward", "fresh_doubly_robust", "fresh_mean_weight"}
"""Left out here, so that a row fits a terminal."""


def plan(planned: Plan, folder: Location) -> None:
    rows, spec = [], planned.spec
    for branch in planned.branches:
        entry = branch.entry
        if entry.ranges:
            choices = ", ".join(f"{k}={v}" for k, v in branch.point.items() if k in entry.swept)
            work = f"a search of {entry.trials} trials over {', '.join(entry.ranges)}"
        else:
            trial = planned.trial(branch, {})
            missing = sum(map(len, Store(folder).missing(trial.key, range(spec.seeds))))
            choices, work = trial.choices, f"{missing} seeds" if missing else "done"
        rows.append(
            {"setting": branch.setting, "policy": entry.label, "values": choices, "to run": work}
        )
    table(rows, left=("setting", "policy", "values", "to run"))
    fresh = " or ".join(map(str, sorted(set(planned.fresh_seeds.values()))))
    fresh = fresh if spec.fresh_seeds else f"up to {fresh}"
    say(
        "",
        f"{planned.trial_count:,} trials, then each policy's best on {fresh} fresh "
        f"seeds{', and on real feedback' if planned.real_evaluators else ''}.",
    )


def sweep(result: SweepResult) -> None:
    for setting in result.results.labels:
        _setting(result.tables, setting)
    say("", f"Report: {result.folder}/report.html")
    if not result.results.record.finished:
        say("This sweep has not finished, so its conclusions may change. Run it again to resume.")
    if result.errors:
        say(f"Failed trials: {len(result.errors)}. summary.csv gives the causes.")
    if result.tracking_link:
        advice = "" if server.is_remote() else " (start it with: recbandit ui)"
        say(f"MLflow: {result.tracking_link}{advice}")


def _setting(tables: Tables, setting: Setting) -> None:
    """The answer comes last, where a terminal leaves it in view."""
    results, objective = tables.results, tables.results.objective(setting)
    rows, finalists = tables.rows_of(setting), tables.finalists_of(setting)
    answer, ranking = answer_of(results, setting), results.ranking(setting)
    say("", answer.title)
    if len(rows) > len(finalists):
        say("", f"Each trial, on the first {words.counted(results.record.seeds, 'seed')}:")
        _table(rows[:MOST_TRIALS], cells.of_trials(objective))
        if len(rows) > MOST_TRIALS:
            say(f"and {len(rows) - MOST_TRIALS:,} more in summary.csv")
    if ranking:
        say("", f"Each policy at its best, on {words.counted(ranking.seeds, 'fresh seed')}:")
        names = cells.of_finalists(objective, (row for _, row in finalists))
        _table(finalists, [name for name in names if name not in IN_THE_REPORT])
    say("", answer)
    if ranking and (folder := winner_folder(results, ranking)):
        say(f"Policy: {folder}")
    elif ranking and ranking.winner:
        say(loading.why_missing(results, ranking))


def _table(rows: list[tuple[Trial, Row]], names: list[str]) -> None:
    lines = [
        {"rank": row.get("rank", ""), "policy": trial.title}
        | {cells.heading(name): cells.cell(row, name) for name in names}
        | {"status": "" if row["status"] == "FINISHED" else row["status"]}
        for trial, row in rows
    ]
    table(lines, left=("policy",))
