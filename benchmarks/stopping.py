"""How often is stopping early wrong, and what does it save?

Run ``python -m benchmarks.stopping [FILE ...]``. Each file holds many models' per-item scores.
"""

import sys
import warnings

import numpy as np
from scipy import special

import surescore
from surescore._base.native import core

RUNS, ITEMS = 1000, 1000
DRAWS = {
    "passes at 0.5": (lambda rng, size: rng.random(size) < 0.5, 0.5),
    "passes at 0.02": (lambda rng, size: rng.random(size) < 0.02, 0.02),
    "passes at 0.002": (lambda rng, size: rng.random(size) < 0.002, 0.002),
    "0.9, with 1% at 0": (lambda rng, size: 0.9 * (rng.random(size) > 0.01), 0.891),
    "Beta(0.05, 2)": (lambda rng, size: rng.beta(0.05, 2, size), 0.05 / 2.05),
}


def ever_excluded(values, truth, population=0):
    """The share of the rows whose interval misses after some item. They go to the core together."""
    ledgers, missed = np.zeros((len(values), core.LEDGER_SIZE)), np.zeros(len(values), bool)
    for column in values.T:
        ledgers = core.record_values(ledgers, column[:, None], population)
        low, high = core.betting_intervals(ledgers, 0.05)
        missed |= (truth < low - 1e-9) | (truth > high + 1e-9)
    return missed.mean()


def unbounded_misses(values, truth):
    def misses(row):
        sequence = surescore.ConfidenceSequence(None)
        return any(not sequence.update(one).low <= truth <= sequence.high for one in row)

    return np.mean([misses(row) for row in values])


def race(scores, seed):
    rivals = {str(at): row.__getitem__ for at, row in enumerate(scores)}
    return surescore.race(rivals, range(scores.shape[1]), bounds=(0, 1), rng=seed)


def simulations(rng):
    for name, (draw, truth) in DRAWS.items():
        values = 1.0 * draw(rng, (RUNS, ITEMS))
        shares = ever_excluded(values, truth), ever_excluded(values, values.mean(axis=1), ITEMS)
        print(f"{name}: ever excluded {shares[0]:.1%}; without replacement {shares[1]:.1%}")
    for name, truth in (("normal", 0), ("lognormal", np.exp(0.5))):
        missed = unbounded_misses(getattr(rng, name)(size=(RUNS // 2, ITEMS)), truth)
        print(f"{name}, no bounds: ever excluded {missed:.1%}")
    apart = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [1150, 850, 5000, 3000], axis=1)
    found = [race(apart, seed) for seed in range(200)]
    print("3 points apart: median", np.median([one.n_items for one in found]), "items")
    for count in (2, 10):
        found = [race(rng.random((count, ITEMS)) < 0.5, seed) for seed in range(200)]
        print(f"{count} equal models: a winner in", np.mean([bool(one.winner) for one in found]))


def cost_of_history(scores, earlier, seed, n_races=4):
    """Return the scores that races use with a history, over those that they use without."""
    history = surescore.read({str(at): row for at, row in enumerate(earlier)})
    items = [{"id": str(at)} for at in range(scores.shape[1])]
    functions = {
        str(at): lambda given, row=row: [row[int(one["id"])] for one in given]
        for at, row in enumerate(scores)
    }
    used = [
        [
            surescore.race(functions, items, history=one, rng=seed + turn).n_scores
            for one in (history, None)
        ]
        for turn in range(n_races)
    ]
    return np.divide(*np.sum(used, axis=0))


def close_race(rng):
    skills = np.array([0, 0.3, *np.linspace(-2, 2, 30)])[:, None]
    scores = 1.0 * (rng.random((32, 20_000)) < special.expit(skills - rng.normal(0, 4, 20_000)))
    print(f"a close race with a history: {cost_of_history(scores[:2], scores[2:], 0, 30):.2f}x")


def real(path):
    table = surescore.read(path).to_pandas().pivot_table("score", "model", "item")
    scores = table.dropna().to_numpy()
    races = [race(scores, seed) for seed in range(10)]
    best = str(scores.mean(axis=1).argmax())
    lost = sum(row.model == best for one in races for row in one.models if row.beaten_by)
    used = 1 - np.mean([one.saved for one in races])
    print(f"| {path} | {scores.shape} | {used:.0%}, best dropped {lost} times |")
    print(f"with half as the history: {cost_of_history(scores[::2], scores[1::2], 0):.2f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        real(name)
    simulations(np.random.default_rng(0))
    close_race(np.random.default_rng(0))
