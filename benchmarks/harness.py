"""Timing, memory and printing."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

WORK = Path(os.environ.get("RECBANDIT_BENCH", Path(tempfile.gettempdir(), "recbandit-bench")))
"""Generated inputs are kept here between runs. They take about 14 GB."""
CLI = [sys.executable, "-m", "recbandit"]


def seconds(action, repeats=1, clock=time.perf_counter):
    """The least time of some calls, and the last call's result."""
    times = []
    for _ in range(repeats):
        began = clock()
        result = action()
        times.append(clock() - began)
    return min(times), result


def command(arguments, **settings):
    """Run a program: its wall time, the peak memory of its largest process in MB, its output."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began, peak = time.perf_counter(), 0
        variables = os.environ | {name: str(value) for name, value in settings.items()}
        process = psutil.Popen(list(map(str, arguments)), stdout=out, stderr=errors, env=variables)
        checked = 0.0
        while process.poll() is None:
            if time.perf_counter() - checked > 0.1:
                checked = time.perf_counter()
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, *map(_peak_memory, family))
            time.sleep(0.005)
        took = time.perf_counter() - began
        out.seek(0), errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(errors.read()[-3000:])
        return took, peak / 2**20, out.read()


def in_child(module, *arguments):
    """The seconds that `python -m module` prints last, and its largest process's memory in MB.

    It starts with an empty cache of environments.
    """
    with tempfile.TemporaryDirectory() as home:
        child = [sys.executable, "-m", module, *arguments]
        _, memory, printed = command(child, RECBANDIT_HOME=home)
    return float(printed.split()[-1]), memory


def _peak_memory(process):
    """Linux records the peak. Elsewhere, sampling may miss a short one."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def _text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return str(cell)
