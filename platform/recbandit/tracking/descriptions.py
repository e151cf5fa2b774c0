"""What the UI shows at the top of a sweep's run and of a winner's, as paragraphs of Markdown."""

import html
import re
from collections.abc import Mapping

from recbandit.reporting import loading
from recbandit.reporting.conclusions import answer_of
from recbandit.tracking import server
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Setting

SUPERSEDED = (
    "This was a winner, and no longer is. MLflow has no status for that but Failed. "
    "Its URI still loads."
)


def of_sweep(results: Results, models: Mapping[Setting, str]) -> list[str]:
    """`models` has the winners' URIs."""
    paragraphs = [of_setting(results, at, models.get(at)) for at in results.labels]
    if not results.record.finished:
        paragraphs.insert(0, "**This sweep has not finished, so its answers may change.**")
    return [*paragraphs, "The evidence is in `report.html`, under Artifacts."]


def of_setting(results: Results, setting: Setting, model: str | None) -> str:
    answer = answer_of(results, setting)
    text = f"**{_literal(answer.headline)}.** {_literal(str(answer))}"
    if model:
        lines = loading.from_mlflow(server.own_tracking_uri(), model, results.overview(setting))
        text += f"\n\n```python\n{lines}\n```"
    return text


def of_progress(state: str, done: int, known: int) -> list[str]:
    """A run is one seed of a trial. More become known as policies reach their fresh seeds."""
    return [
        f"**{state}: {done:,} of {known:,} runs done so far.** There is no conclusion until the "
        "sweep finishes. Any winners, ranks and artifacts are from the last time that it did."
    ]


def _literal(text: str) -> str:
    """A user's text stays text."""
    markup = r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
