"""Running a plan's stages as one Tune experiment, so that its workers start only once."""

import logging
import os
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from recbandit_envs.core.errors import InputError
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.plan import Bundle, Plan
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.worker import OpaqueBundle, WorkerContext, run_bundle

RETRIES = 2
TUNE_SETTINGS = {
    # The store is the record, and the driver handles signals itself.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner at any verbosity.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # With a searcher, Tune keeps one trial waiting, and an autoscaler would see no more demand.
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}


class _BundleSearcher(Searcher):  # type: ignore[misc]
    """Hands Tune a stage's bundles, and asks for the next stage when all of them are over."""

    def __init__(self, stages: Iterator[list[Bundle]], listen: Callable[[Event], None]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self.stages, self.listen = stages, listen
        self.waiting: deque[Bundle] = deque()
        self.running: dict[str, Bundle] = {}
        self.fault: Exception | None = None

    def suggest(self, trial_id: str) -> Any:
        if not (self.waiting or self.running):
            self._guarded(lambda: self.waiting.extend(next(self.stages, [])))
        if not self.waiting:
            return None if self.running else Searcher.FINISHED
        self.running[trial_id] = self.waiting.popleft()
        return {"bundle": OpaqueBundle(self.running[trial_id])}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        for event in pickle.loads(result["events"]) if "events" in result else ():
            self._guarded(lambda event=event: self.listen(event))  # type: ignore[misc]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        del self.running[trial_id]

    def _guarded(self, action: Callable[[], None]) -> None:
        """Keep an error for the caller, which Tune would bury in a report of its own."""
        try:
            action()
        except Exception as error:
            self.fault = self.fault or error

    def save(self, checkpoint_path: str) -> None:
        """Nothing: a sweep resumes from its store."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, and this one holds the driver's own state."""
        return {}


class _LostWorkerCallback(tune.Callback):  # type: ignore[misc]
    """A policy's own errors come as events, so an error in Tune means that a worker was lost."""

    def __init__(self, searcher: _BundleSearcher) -> None:
        self.searcher = searcher

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        first, *others = trial.config["bundle"].chunks
        if not others:
            cause = str(trial.get_error()).strip().splitlines()[-1][:300]
            message = f"its worker died {RETRIES + 1} times: {cause}"
            self.searcher.listen(Event("failed", first, message))


class _StopOnFault(tune.Stopper):  # type: ignore[misc]
    def __init__(self, searcher: _BundleSearcher) -> None:
        self.searcher = searcher

    def __call__(self, trial_id: str, result: Any) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.searcher.fault is not None


def execute(
    plan: Plan, results: Results, stages: Iterator[list[Bundle]], listen: Callable[[Event], None]
) -> None:
    """Run `stages` on the Ray cluster that this process is connected to."""
    cpus = plan.spec.cpus
    context = WorkerContext(
        store=results.store,
        sweep_id=results.record.id,
        environments={name: ray.put(pickle.dumps(env)) for name, env in plan.environments.items()},
        code={entry.policy: entry.code for entry in plan.spec.entries if entry.code},
        files={path: ray.put(file) for path, file in plan.files.items()},
        threads=cpus,
    )
    _check_storage(context)

    def bandit_trials(config: dict[str, Any]) -> None:
        run_bundle(config, context)

    def resources(config: dict[str, Any]) -> Any:
        helpers = config["bundle"].chunks[0].helper_cpus
        return tune.PlacementGroupFactory([{"CPU": cpus}] + [{"CPU": 1}] * helpers)

    searcher = _BundleSearcher(stages, listen)
    settings = TUNE_SETTINGS | {key: os.environ[key] for key in TUNE_SETTINGS if key in os.environ}
    with (
        patch.dict(os.environ, settings),
        # These log a traceback for each lost worker, though its work is retried.
        patch.object(logging.getLogger("ray.tune.execution.tune_controller"), "disabled", True),
        patch.object(logging.getLogger("ray.tune.tune"), "disabled", True),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            tune.with_resources(bandit_trials, resources),
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=scratch,
                stop=_StopOnFault(searcher),
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                callbacks=[_LostWorkerCallback(searcher)],
                verbose=0,
            ),
        ).fit()
    if searcher.fault:
        raise searcher.fault


def _check_storage(context: WorkerContext) -> None:
    probe = ray.remote(num_cpus=0)(lambda: context.problem_with_storage())
    here = ray.get_runtime_context().get_node_id()
    answers = [
        probe.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], True)
        ).remote()
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] != here
    ]
    for problem in filter(None, ray.get(answers)):
        raise InputError(problem)
