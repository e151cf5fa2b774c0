"""The command line. Progress goes to stderr and results to stdout."""

import atexit
import gc
import logging
import signal
import sys


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar takes over stderr while it shows.
        print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    # Collecting garbage among the libraries' own objects took a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from recbandit.cli.commands import app

    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    log = logging.getLogger("recbandit")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as on Ctrl-C.
    try:
        app(prog_name="recbandit")
    except FloatingPointError as error:
        log.error("error: %s", error)
        sys.exit(1)
    except (ValueError, OSError) as error:
        from recbandit_envs.core.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        log.error("error: %s", error)
        sys.exit(2)
