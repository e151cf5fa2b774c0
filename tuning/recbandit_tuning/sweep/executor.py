"""Running a sweep as one Tune experiment, so that its workers start only once."""

import pickle
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

import ray
from ray import tune
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from recbandit_envs.core.errors import InputError
from recbandit_tuning import ray_internals
from recbandit_tuning.sweep.bundles import Bundle
from recbandit_tuning.sweep.dispatcher import Dispatcher
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.schedule import Schedule
from recbandit_tuning.sweep.worker import OpaqueBundle, WorkerContext, run_bundle, shared

Result = TypeVar("Result")


class _Link:
    """The dispatcher, for Tune's hooks. Its first error is kept, since Tune would bury it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.fault: Exception | None = None

    def __call__(self, method: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            return method(self.dispatcher, *arguments)
        except Exception as error:
            self.fault = self.fault or error
            return None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its hooks, and this holds the driver's own state."""
        return {}


class _Searcher(Searcher):  # type: ignore[misc]
    def __init__(self, link: _Link) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self.link = link

    def suggest(self, trial_id: str) -> Any:
        if bundle := self.link(Dispatcher.take, trial_id):
            return {"bundle": OpaqueBundle(bundle)}
        return Searcher.FINISHED if self.link.dispatcher.is_over else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Nothing: the callback hears of it, with the error's cause."""

    def save(self, checkpoint_path: str) -> None:
        """Nothing: a sweep resumes from its store."""


class _Stopper(tune.Stopper):  # type: ignore[misc]
    """Tune shows each report to this first, so a bundle can be turned back as it starts."""

    def __init__(self, link: _Link) -> None:
        self.link = link

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        if "events" in result and not result.get("done"):  # The last report is repeated.
            self.link(Dispatcher.heard, trial_id, pickle.loads(result["events"]))
        return self.link.dispatcher.is_set_aside(trial_id)

    def stop_all(self) -> bool:
        return self.link.fault is not None


class _Callback(tune.Callback):  # type: ignore[misc]
    def __init__(self, link: _Link) -> None:
        self.link = link

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        self.link(Dispatcher.watch)

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.link(Dispatcher.started, trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.link(Dispatcher.ended, trial.trial_id, None)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.link(Dispatcher.ended, trial.trial_id, _cause_of_death(ray_internals.error_of(trial)))


def _cause_of_death(text: str) -> str:
    if "low on memory" in text:
        return "its node ran out of memory"
    if "actor's node" in text:
        return "its node was lost"
    if "actor died" in text:
        return "the process crashed, called os._exit, or was killed, perhaps for its memory"
    return text.strip().splitlines()[-1][:300]


class _RayWorkers:
    def __init__(self, cpus: int) -> None:
        self.cpus = cpus

    def kill(self, worker: Any) -> None:
        ray.kill(worker)

    def shortage(self, bundle: Bundle) -> str:
        trial, helpers = bundle[0].trial, bundle[0].helper_cpus
        sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        more = f" and {helpers} more for its runners" if helpers else ""
        return (
            f"{trial.title} is waiting for {self.cpus} CPUs on one node{more}. The cluster's "
            f"largest node has {max(sizes):g}, and {ray.available_resources().get('CPU', 0):g} of "
            f"its {sum(sizes):g} are free"
        )

    def resources(self, config: dict[str, Any]) -> Any:
        helpers = config["bundle"].chunks[0].helper_cpus
        return tune.PlacementGroupFactory([{"CPU": self.cpus}] + [{"CPU": 1}] * helpers)


def execute(schedule: Schedule, first: list[Bundle], listen: Callable[[Event], None]) -> None:
    """Run `first`, and all that follows it, on the cluster that this process is connected to."""
    plan, results = schedule.plan, schedule.results
    context = WorkerContext(
        store=results.store,
        sweep_id=results.record.id,
        environments={name: shared(env) for name, env in plan.environments.items()},
        code={entry.policy: entry.code for entry in plan.spec.entries if entry.code},
        files={path: ray.put(file) for path, file in plan.files.items()},
        threads=plan.spec.cpus,
    )
    _check_storage(context)

    def bandit_trials(config: dict[str, Any]) -> None:
        run_bundle(config, context)

    workers = _RayWorkers(plan.spec.cpus)
    link = _Link(Dispatcher(schedule, first, workers, listen))
    with ray_internals.quiet_tune(), tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            tune.with_resources(bandit_trials, workers.resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(link), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch, stop=_Stopper(link), callbacks=[_Callback(link)], verbose=0
            ),
        ).fit()
    if link.fault:
        raise link.fault
    if not schedule.is_over:
        raise RuntimeError("Tune stopped before the sweep's end")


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
