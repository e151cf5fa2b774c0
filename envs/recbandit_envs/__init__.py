"""Bandit environments from recommendation data. Importing this registers them with Gymnasium."""

import sys

from recbandit_envs.registration import register_with_gymnasium

if sys.platform == "win32":
    raise ImportError("recbandit does not run on Windows itself; use WSL or a Linux container")

register_with_gymnasium()
