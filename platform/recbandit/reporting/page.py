"""The report: one page that needs no other file."""

import base64
from collections import Counter
from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from recbandit.reporting import cells, drawing, figures, loading, words
from recbandit.reporting.conclusions import answer_of
from recbandit.reporting.tables import Tables
from recbandit_envs.core.arrays import Array
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.saved_policies import winner_folder
from recbandit_tuning.sweep.trial import Setting, slug


class Page:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.results = tables, tables.results
        self.files: dict[str, bytes] = {}
        """The figures that `render` drew, by file name."""
        finalists = (f for ranking in self.results.rankings for f in ranking.finalists)
        self._looks = drawing.line_styles([finalist.trial.label for finalist in finalists])

    def render(self) -> str:
        record = self.results.record
        with drawing.style():
            sections = list(map(self._section, self.results.labels))
            environments = [
                (name, facts, self._embed(f"{slug(name)}-ratings", [figures.ratings(facts)]))
                for name, facts in record.environments.items()
            ]
        used = {name for each in sections for name in each["decisive"] + each["first"]}
        loader = jinja2.PackageLoader(__package__, ".")
        templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        return templates.get_template("report.html.jinja").render(
            record=record,
            statuses=Counter(row["status"] for _, row in self.tables.rows),
            sections=sections,
            environments=environments,
            glossary={name: metric for name, metric in cells.GLOSSARY.items() if name in used},
            words=words,
            cells=cells,
        )

    def _section(self, setting: Setting) -> dict[str, Any]:
        results, name = self.results, setting.slug
        objective, facts = results.objective(setting), results.overview(setting)
        rows, finalists = self.tables.rows_of(setting), self.tables.finalists_of(setting)
        section = {
            "slug": name,
            "answer": answer_of(results, setting),
            "facts": facts,
            "baseline": results.labels[setting][0],
            "rows": rows,
            "first": cells.of_trials(objective),
            "finalists": finalists,
            "decisive": cells.of_finalists(objective, (row for _, row in finalists)),
            "effects": self._embed(f"{name}-parameters", figures.effects(rows, objective)),
        }
        if not (ranking := results.ranking(setting)):
            return section
        if folder := winner_folder(results, ranking):
            section["loading"] = loading.from_folder(folder, facts)
        elif ranking.winner:
            section["unsaved"] = loading.why_missing(results, ranking)
        if objective.on_log:
            curves = [figures.log_curves(ranking, self._looks)]
        else:
            curves = [figures.reward_curves(ranking, facts, self._looks)]
            curves.append(figures.regret_curves(ranking, self._looks))
        return section | {
            "ranking": ranking,
            "tied": [f.trial for f in ranking.tied if not f.tally or f.tally.is_estimable],
            "gains": self._embed(f"{name}-gains", [figures.gains(ranking, finalists)]),
            "curves": self._embed(f"{name}-curves", curves),
            "choices": self._embed(f"{name}-arms", figures.choices(self._shares(ranking), facts)),
            "logs": self._embed(f"{name}-logs", figures.logs(ranking, facts, self._looks)),
        }

    def _shares(self, ranking: Ranking) -> dict[str, Array]:
        """For the leader and a rival, periods x arms: the share of steps that showed each arm."""
        rivals = [ranking.baseline] if ranking.baseline is not ranking.leader else []
        compared = list(filter(None, [ranking.leader, *rivals, *ranking.finalists[1:]]))[:2]
        # On a log a step is a row, which shows one arm.
        slate, shares = 1 if ranking.objective.on_log else ranking.setting.conditions.slate, {}
        for trial in (finalist.trial for finalist in compared):
            if (pulls := self.results.store.pulls(trial.key)) is not None:
                steps = np.maximum(pulls.sum(axis=1) / slate, pulls.max(axis=1))  # Some are short.
                shares[trial.label] = pulls / steps.clip(1)[:, None]
        return shares

    def _embed(self, name: str, drawn: Iterable[Figure | None]) -> list[dict[str, str]]:
        """Each figure's title, and its PNG in base 64."""
        images = []
        for number, figure in enumerate(filter(None, drawn), start=1):
            encoded, stem = drawing.encode(figure), name if number == 1 else f"{name}-{number}"
            self.files |= {f"{stem}.{kind}": content for kind, content in encoded.items()}
            png = base64.b64encode(encoded["png"]).decode()
            images.append({"title": figure.get_suptitle(), "png": png})
        return images
