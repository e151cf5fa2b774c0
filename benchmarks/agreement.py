"""Does a simulator rank policies as people do?

Jester's users rated every joke, and KuaiRec's saw nearly every video, so any policy's real result
is known. Part of each user's row is revealed as "the data", and a simulator is built from that
alone. Twelve policies then run in it, and on the whole matrix from the same history.
"""

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

import recbandit
from benchmarks import data
from benchmarks.harness import heading, row

DRAWS, SEEDS = range(100, 105), 5
LEANINGS = {"at random": 0, "leaning to likes": 0.5, "leaning strongly": 1}
COLD = {"warm_start": False}
POLICIES = [
    ("random", {}),
    ("popular", {}),
    ("epsilon-greedy", COLD),
    ("epsilon-greedy", {}),
    ("ucb", {}),
    ("thompson", COLD),
    ("thompson", {}),
    ("linucb", COLD),
    ("linucb", {}),
    ("lints", COLD),
    ("lints", {}),
    ("lints", {"model": "shared"}),
]


def jester(rng):
    """The matrix, how much of a row is revealed, and the environment's options."""
    matrix = data.real_table("jester").pivot(index="user", columns="item", values="rating")
    return rng.permutation(matrix.to_numpy())[:3000], 40, {"visits": 8, "scale": [-10, 10]}


def kuairec(rng):
    likes = data.real_table("kuairec")
    matrix = pd.crosstab(likes.user, likes.item).to_numpy().clip(max=1)
    return rng.permutation(matrix, axis=1)[:, :600], 150, {"visits": 15}


def rewards(environment):
    runs = (recbandit.run(environment, name, seeds=SEEDS, **given) for name, given in POLICIES)
    return np.array([run.mean_reward for run in runs])


def compare(matrix, revealed, options, leaning, rng):
    """Each policy's reward in the fitted simulator, on the revealed ratings, and in truth."""
    # With a leaning of 1, a rating one deviation higher is e times as likely to be revealed.
    keenness = leaning * matrix / matrix.std() + rng.gumbel(size=matrix.shape)
    is_revealed = (-keenness).argsort(axis=1).argsort(axis=1) < revealed
    turn = np.where(is_revealed, rng.random(matrix.shape), 1).argsort(axis=1).argsort(axis=1)
    is_history = turn < revealed // 2

    def table(cells):
        users, items = cells.nonzero()
        return pd.DataFrame({"user": users, "item": items, "rating": matrix[cells]})

    def build(later, reward):
        return recbandit.build(table(is_history), held_out=table(later), reward=reward, **options)

    seen = is_revealed & ~is_history
    built = build(seen, "fitted"), build(seen, "observed"), build(~is_history, "observed")
    return [rewards(environment) for environment in built]


def agreement(simulated, real):
    """Kendall's tau, and the share of best less random that the simulator's winner loses."""
    loss = (real.max() - real[simulated.argmax()]) / (real.max() - real[0])
    return kendalltau(simulated, real).statistic, loss


def summary(results):
    cells = []
    for simulator in (0, 1):
        taus, losses = np.array([agreement(found[simulator], found[2]) for found in results]).T
        cells += [
            f"{taus.mean():.2f} ({taus.min():.2f})",
            f"{losses.mean():.1%} ({losses.max():.1%})",
        ]
    return cells


def main():
    names = [
        f"{r}: {what}" for r in ("fitted", "observed") for what in ("tau (least)", "loss (most)")
    ]
    heading("Data", "Revealed", *names, "Random: fitted, real")
    everything = []
    for dataset in (jester, kuairec):
        for how, leaning in LEANINGS.items():
            generators = map(np.random.default_rng, DRAWS)
            results = [compare(*dataset(rng), leaning, rng) for rng in generators]
            fitted, _, real = np.mean(results, axis=0)[:, 0]
            row(dataset.__name__, how, *summary(results), f"{fitted:.3f}, {real:.3f}")
            everything += results
    row("all", "", *summary(everything), "")
