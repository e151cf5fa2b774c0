"""Connecting to Ray: the cluster at RAY_ADDRESS, or else a private one on loopback."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from threading import current_thread, main_thread

import psutil

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import output_location
from recbandit_tuning import ray_internals

log = logging.getLogger("recbandit")
QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


def is_available() -> bool:
    """Whether Ray can be used without starting it."""
    ray = sys.modules.get("ray")
    return bool(os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized()))


@contextmanager
def connection(cpus: int = 1) -> Iterator[None]:
    """Stay connected for the block. `cpus` is the most that one trial takes."""
    import ray

    with ExitStack() as stack:
        # In a job, a second node on this host deletes the working folder to unpack it anew.
        safe = Path(str(output_location(".")))
        safe.mkdir(parents=True, exist_ok=True)
        stack.enter_context(chdir(safe))
        if not ray.is_initialized():
            on_terminate = signal.getsignal(signal.SIGTERM)
            if address := os.environ.get("RAY_ADDRESS"):
                stack.callback(ray.shutdown)
                _join(address)
            else:
                _start(stack)
                if cpus > (held := ray.cluster_resources()["CPU"]):
                    raise InputError(f"a trial needs {cpus} CPUs, and this machine has {held:g}")
            if callable(on_terminate) and current_thread() is main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray put a crash report in its place.
        if cpus > (held := ray.cluster_resources().get("CPU", 0)):
            log.warning(
                "A trial needs %d CPUs and the cluster has %g; waiting for more", cpus, held
            )
        yield


def _join(address: str) -> None:
    import ray

    if address.startswith(("http://", "https://", "ray://")):
        raise InputError(
            f"RAY_ADDRESS is {address}, which takes jobs: run this through `ray job submit`, "
            "or unset RAY_ADDRESS to run it here"
        )
    try:
        ray.init(**QUIET)
    except ConnectionError as error:
        raise InputError(f"cannot reach Ray at RAY_ADDRESS={address}: {error}") from None


def _start(stack: ExitStack) -> None:
    import ray

    log.info("Starting Ray on this machine")
    stack.enter_context(ray_internals.private_cluster())
    stack.callback(ray.shutdown)
    earlier = set(psutil.Process().children(recursive=True))
    ray.init(address="local", include_dashboard=False, **QUIET)
    started = set(psutil.Process().children(recursive=True)) - earlier
    agents = [process.pid for process in started if _is_agent(process)]
    stack.enter_context(_ending_with_us(agents))


def _is_agent(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name().startswith(ray_internals.AGENT_NAMES)
    return False


@contextmanager
def _ending_with_us(pids: list[int]) -> Iterator[None]:
    """If this process is killed, end these too. Ray's agents would linger for minutes."""
    command = ["sh", "-c", 'read _ || kill -9 "$@"', "sh", *map(str, pids)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()
