import importlib
import os
import sys

from benchmarks.harness import WORK

NAMES = ("bandits", "slates", "stepping", "preprocessing", "sweeps", "interfaces", "jobs", "agents")
NAMES += ("logs", "shapes", "scale")
if "RECBANDIT_TEST_DATA" in os.environ:  # Nothing synthetic can stand in for these.
    NAMES += ("rivals", "agreement", "noise", "log_truths")

os.environ["RECBANDIT_HOME"] = str(WORK / "home")
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"choose from {', '.join(NAMES)}")
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
