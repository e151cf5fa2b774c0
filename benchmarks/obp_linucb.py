"""Open Bandit Pipeline's LinUCB on a log: seconds for its replay and its estimate.

It needs Python 3.10 or older, so `logs.py` runs it with the interpreter that RECBANDIT_OBP names.
"""

import sys
import time

import numpy as np
from obp.ope import SelfNormalizedInverseProbabilityWeighting
from obp.policy import LinUCB
from obp.simulator import replay

replay.tqdm = lambda rows, total: rows  # In 0.5.7 its progress bar cannot be called.

log = dict(np.load(sys.argv[1]))
arms, (rows, features) = int(log["action"].max()) + 1, log["context"].shape
log |= {"n_rounds": rows, "n_actions": arms, "position": np.zeros(rows, int)}
began = time.perf_counter()
chances = replay.run_bandit_replay(log, LinUCB(dim=features, n_actions=arms, epsilon=1.0))
columns = {name: log[name] for name in ("reward", "action", "pscore", "position")}
SelfNormalizedInverseProbabilityWeighting().estimate_policy_value(action_dist=chances, **columns)
print(time.perf_counter() - began)
