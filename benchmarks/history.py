"""How well `place`, `predict` and subsets do on real held-out models, beside their targets.

Run it as ``python -m benchmarks.history FOLDER``, where the folder has ``items/*.jsonl.gz`` from
eval-arena and ``tables/benchpress.csv`` from BenchPress.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import surescore
from surescore.racing._active import ActiveSample
from surescore.sweeps._factors import fit_factors
from surescore.sweeps._table import Link, best_predictors

N_ITEMS, REPEATS, Z = 50, 20, 1.96


def placed(history: Any, scores: Any, seed: int) -> tuple[float, float, float]:
    """This is the loop of `place`, without its tables."""
    sample = ActiveSample(history, np.random.default_rng(seed), 0.05)
    while sample.n_seen < N_ITEMS:
        items = sample.draw(5)
        sample.learn(items, scores[items])
    return sample.interval


def placements(cases: list[tuple[Any, Any]]) -> str:
    """The worth is the variance of as many random items, drawn without replacement, over ours."""
    rows = []
    for number, (history, scores) in enumerate(cases):
        mean, variance = scores.mean(), scores.var(ddof=1) * (1 / N_ITEMS - 1 / len(scores))
        wilson = 2 * Z * np.sqrt(mean * (1 - mean) * N_ITEMS + Z**2 / 4) / (N_ITEMS + Z**2)
        for repeat in range(REPEATS):
            estimate, low, high = placed(history, scores, number * REPEATS + repeat)
            rows.append(
                [variance, (estimate - mean) ** 2, low <= mean <= high, (high - low) / wilson]
            )
    by_chance, error, coverage, width = np.mean(rows, axis=0)
    return f"worth {by_chance / error:.2f}x, covers {coverage:.1%}, width {width:.2f}"


def items(path: Path) -> None:
    frame = pd.read_json(path, lines=True).pivot_table("pass1", "model", "example_id").dropna()
    table = frame.to_numpy()[np.argsort(frame.mean(axis=1).to_numpy())]
    cut, generator = len(table) * 3 // 4, np.random.default_rng(0)
    # One is good at what the others fail. The rest depart only where the history is surest.
    unlike = [1 - table[-1], generator.permutation(table[-1])]
    for share in (0.02, 0.04, 0.06, 0.08, 0.1, 0.15):
        hardest = table.mean(axis=0).argsort()[: int(share * table.shape[1])]
        unlike.append(np.where(np.isin(np.arange(table.shape[1]), hardest), 1, table[0]))
    for name, cases in {
        "held out": [(np.delete(table, row, 0), table[row]) for row in range(len(table))],
        "strongest quarter": [(table[:cut], scores) for scores in table[cut:]] * 3,
        "unlike any": [(table, scores) for scores in unlike] * 4,
    }.items():
        print(f"{path.name:26} {name:18} {placements(cases)}")
    results = surescore.read({str(row): scores for row, scores in enumerate(table)})
    one = surescore.sweep(results, subset_size=N_ITEMS, n_resamples=200).benchmarks[0].subset
    print(
        f"{path.name:26} {'fixed subset':18} error {one.error.estimate:.3f}, stratified "
        f"{one.stratified_error:.3f}, random {one.random_error:.3f}, on stronger "
        f"{one.stronger_error:.3f}"
    )


def predictions(path: Path) -> None:
    frame = pd.read_csv(path, index_col=0)
    frame = frame.loc[:, (frame.min() >= 0) & (frame.max() <= 100)]
    long = frame.stack().dropna().rename_axis(["model", "item"]).reset_index(name="score")
    long, rows = long.sample(frac=1, random_state=0), []
    for fold in range(5):
        hidden = long.iloc[fold::5]
        known = surescore.read(long.drop(hidden.index))
        found = surescore.predict(known, leaderboard=True, bounds=(0, 100))
        guesses = {(one.model, one.benchmark): one for one in found.scores}
        for model, benchmark, score in hidden.itertuples(index=False):
            if one := guesses.get((model, benchmark)):
                rows.append([abs(one.estimate - score), one.low <= score <= one.high])
    errors, covered = np.transpose(rows)
    print(f"a fifth hidden: median error {np.median(errors):.2f}, covers {covered.mean():.1%}")

    table, errors = frame.to_numpy() / 100, []
    link = Link.of(table, [100] * table.shape[1])
    values, is_known = link.forward(table), ~np.isnan(table)
    for model in range(len(table)):
        others = fit_factors(np.delete(values, model, 0), 0)
        chosen = best_predictors(others.covariance, np.delete(is_known, model, 0), 5)
        shown, rest = values.copy(), ~np.isin(np.arange(table.shape[1]), chosen)
        shown[model, rest] = np.nan
        missed = abs(link.back(fit_factors(shown, 0).centre) - table)[model]
        errors += [(100 * x, is_known[model, chosen].sum()) for x in missed[rest & is_known[model]]]
    errors, counts = np.transpose(errors)
    print(
        f"from five benchmarks: median error {np.median(errors):.2f}, and "
        f"{np.median(errors[counts >= 3]):.2f} for models that ran three or more of them"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("Targets: worth 2.5x, or 1.7x for the strongest; covers 93%; width 0.7; errors 4.0, 3.9")
    for file in sorted(Path(sys.argv[1]).glob("items/*.jsonl.gz")):
        items(file)
    predictions(Path(sys.argv[1]) / "tables" / "benchpress.csv")
