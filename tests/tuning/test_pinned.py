"""Fixed seeds give the regrets and rewards in `pinned.json`.

A change that moves them changes published results, so it needs a line in the changelog.
"""

import json
from functools import cache
from pathlib import Path

import pytest

import recbandit

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
PAPERS = {
    "paper-movielens": {},
    "paper-imdb": {},
    "ml-1m": {"task": "genres", "reward": "observed", "first_period": 1980, "last_period": 2000},
}
AGENTS = ("a2c", "dqn", "ppo")
build = cache(lambda folder: recbandit.build(folder, **PAPERS[folder.name]))


@pytest.mark.parametrize("name", PINNED)
@pytest.mark.parametrize("place", ["films", "genres", *PAPERS])
def test_a_seed_gives_what_it_gave(request, place, name):
    is_real = place in PAPERS
    env = request.getfixturevalue("real" if is_real else place)
    policy = name.partition(",")[0]
    result = recbandit.run(
        build(env / place) if is_real else env, policy, 3000, seeds=2, **PINNED[name]["options"]
    )
    # A processor can round a network's sums its own way, and one other choice changes the rest.
    expected = pytest.approx(PINNED[name][place], rel=0.1 if policy in AGENTS else 1e-9)
    assert [result.regret, result.mean_reward] == expected
