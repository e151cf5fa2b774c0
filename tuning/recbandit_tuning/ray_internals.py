"""All that we use of Ray beyond its public interface, each with its reason.

`tests/tuning/test_ray_internals.py` fails if Ray changes any of it. Ray is imported late, so that
importing this module costs nothing.
"""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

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
TUNE_LOGGERS = (
    # These log a traceback for each lost worker, though its work is sent out again.
    "ray.tune.execution.tune_controller",
    "ray.tune.tune",
    # This warns of a shortage in Tune's terms, which the sweep gives in its own.
    "ray.tune.execution.insufficient_resources_manager",
)
DEATH_NOTICE = "A worker died or was killed"
AGENT_NAMES = ("ray::Dashboard", "ray::RuntimeEnv")
"""The processes that linger for minutes if the driver of a private Ray is killed."""


@contextmanager
def private_cluster() -> Iterator[None]:
    """In the block, `ray.init` starts a Ray that keeps to loopback and out of the home folder."""
    from ray._private import node, ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    tokens = AuthenticationTokenLoader.instance()
    settings = {
        # In this mode Ray does not route to a public server to find its own address.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        # Given a token, it does not write one to ~/.ray. It remembers the first that it reads.
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with ExitStack() as stack:
        stack.callback(tokens.reset_cache)
        stack.enter_context(_variables(settings))
        tokens.reset_cache()
        # Both were read from the environment when Ray was imported, which may have been earlier.
        stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Under `uv run`, Ray would upload the working folder to workers that already have it.
        stack.enter_context(_replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        # One machine needs no autoscaler, which takes a second to stop, and no logs are forwarded.
        for start in ("start_monitor", "start_log_monitor"):
            stack.enter_context(_replaced(node.Node, start, _do_nothing))
        if os.environ.get("RAY_USAGE_STATS_ENABLED") == "0":
            # Even with no dashboard and no usage stats, this process would ask the cloud providers'
            # metadata addresses where it is. Nothing else in it is needed.
            stack.enter_context(_replaced(node.Node, "start_api_server", _do_nothing))
        yield


@contextmanager
def quiet_tune() -> Iterator[None]:
    """In the block, Tune only schedules. A user's own values of its settings stand."""
    from ray._private import worker

    show = worker.print_to_stdstream

    def unless_a_death(data: dict[str, Any], ignore_prefix: bool) -> None:
        """Ray prints a paragraph to stdout for each, and the sweep names the trial in a line."""
        if not any(line.startswith(DEATH_NOTICE) for line in data["lines"]):
            show(data, ignore_prefix)

    with ExitStack() as stack:
        stack.enter_context(_replaced(worker, "print_to_stdstream", unless_a_death))
        stack.enter_context(_variables({k: os.environ.get(k, v) for k, v in TUNE_SETTINGS.items()}))
        for name in TUNE_LOGGERS:
            stack.enter_context(_replaced(logging.getLogger(name), "disabled", True))
        yield


def error_of(trial: Any) -> str:
    """A failed trial's own `get_error` gives None until Tune has copied this file to storage."""
    return Path(trial.error_file).read_text()


def build_algorithm(config: Any, log_folder: str) -> Any:
    """`config.build_algo()`, which has no way to say where its logs go, and uses ~/ray_results."""
    from ray.tune.trainable import trainable

    with _replaced(trainable, "DEFAULT_STORAGE_PATH", log_folder):
        return config.build_algo()


def build_learner(config: Any, module_spec: Any) -> Any:
    """A Learner that keeps no metrics. Without an Algorithm to read them, they would pile up."""
    # RLModule's own constructor sets off a warning about a deprecated class.
    with _replaced(logging.getLogger("ray._common.deprecation"), "disabled", True):
        learner = config.learner_class(config=config, module_spec=module_spec)
        learner.build()
    learner.metrics = _Unrecorded()
    return learner


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


class _Unrecorded:
    log_value = log_dict = _do_nothing


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _variables(settings: Mapping[str, str]) -> Iterator[None]:
    original = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(original)
