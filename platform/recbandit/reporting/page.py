"""The report: one page that needs no other file."""

import base64
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from recbandit.reporting import figures, log_figures, words
from recbandit.reporting.conclusions import conclusion
from recbandit.reporting.tables import Tables
from recbandit_envs.core.arrays import Array
from recbandit_tuning.evaluation.statistics import estimate
from recbandit_tuning.sweep.log_ranking import LogRanking
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.trial import slug


def render(tables: Tables) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures as files by name."""
    files: dict[str, bytes] = {}

    def embed(name: str, figure: Figure | None) -> dict[str, Any] | None:
        if figure is None:
            return None
        encoded = figures.encode(figure)
        files.update({f"{name}.{kind}": content for kind, content in encoded.items()})
        share = round(100 * figure.get_figwidth() / figures.WIDTH)
        return {"png": base64.b64encode(encoded["png"]).decode(), "width": share}

    results, record = tables.results, tables.results.record
    colours = figures.palette([f.trial.label for r in results.rankings for f in r.finalists])
    with figures.style():
        sections = [_section(tables, ranking, colours, embed) for ranking in results.rankings]
        environments = {
            name: {**facts, "figure": embed(f"{slug(name)}-ratings", figures.ratings(facts))}
            for name, facts in record.environments.items()
        }
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    html = template.get_template("report.html.jinja").render(
        record=record,
        sections=sections,
        environments=environments,
        failures=[(trial, row["error"]) for trial, row in tables.rows if row["error"]],
        words=words,
    )
    return html, files


def _section(
    tables: Tables, ranking: Ranking, colours: dict[str, Any], embed: Any
) -> dict[str, Any]:
    results = tables.results
    facts, name = results.overview(ranking.setting), ranking.setting.slug
    rows = tables.rows_of(ranking.setting)
    runner_up = ranking.baseline if ranking.baseline is not ranking.finalists[0] else None
    compared = [ranking.finalists[0], *([runner_up] if runner_up else ranking.finalists[1:2])]
    pulls = {finalist.trial.label: results.store.pulls(finalist.trial.key) for finalist in compared}
    # On a log a step is a row, which shows one arm.
    slate = 1 if ranking.objective.on_log else ranking.setting.conditions.slate
    if isinstance(ranking, LogRanking):
        curves = log_figures.estimates(ranking, colours)
    else:
        curves = figures.curves(ranking, facts, colours)
    shares = {label: _shares(each, slate) for label, each in pulls.items() if each is not None}
    return {
        "ranking": ranking,
        "conclusion": conclusion(ranking, facts),
        "tied": ranking.tied,
        "facts": facts,
        "rows": rows,
        "real_rewards": [
            "" if f.real is None else words.reward_interval(*estimate(f.real)[::2])
            for f in ranking.finalists
        ],
        "most_regret": ranking.finalists[-1].fresh.regret or 1,
        "curves": embed(f"{name}-curves", curves),
        "effects": embed(f"{name}-parameters", figures.effects(rows, ranking.objective)),
        "choices": embed(f"{name}-arms", figures.choices(shares, facts) if shares else None),
        "logs": embed(f"{name}-logs", figures.logs(ranking, facts, colours)),
    }


def _shares(pulls: Array, slate: int) -> Array:
    """Periods x arms: the share of a period's steps that showed each arm."""
    steps = np.maximum(pulls.sum(axis=1) / slate, pulls.max(axis=1))  # A slate may be short.
    return pulls / steps.clip(1)[:, None]
