"""Simulations of `compare`'s intervals and tests, many data sets to a panel."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from surescore import Metric, Results
from surescore._inference import estimate_differences, estimate_scores
from surescore._panel import Panel
from surescore._panel._repeats import seed_variances

ALPHA = 0.05
FIGURES = ("score", "width", "difference", "false")
MEANS = {"normal": 0.0, "exponential": 1.0, "lognormal": np.exp(0.5)}
RATIOS = {
    "bits per byte": Metric(aggregate="ratio"),
    "perplexity": Metric(aggregate="ratio", transform="exp"),
}
BATCH = 100  # Data sets that share one draw of the cluster sizes.
OPEN = (None, None)


class Skewed(NamedTuple):
    """Two ways to draw scores with the same mean."""

    risky: Callable
    steady: Callable
    mean: float
    bounds: tuple | None


def _judge(rng, size):
    return np.where(rng.random(size) < 0.03, 1, 8 + (rng.random(size) < 0.75))


def _near_eight(rng, size):
    return 7.5 + rng.random(size) - 7 * (rng.random(size) < 0.01)


def _ratings(rng, size):
    return 1 + rng.binomial(9, 0.7, size)


def _alike(name, *parameters):
    return 2 * [lambda rng, size: getattr(rng, name)(*parameters, size)]


JUDGE = Skewed(_judge, lambda rng, size: 8 + (rng.random(size) < 0.5175), 8.5175, (1, 10))
NEAR_EIGHT = Skewed(_near_eight, lambda rng, size: 7.43 + rng.random(size), 7.93, (0, 10))
SKEWED = {
    "ratings of 8 or 9, with 3% at 1": (JUDGE, 50),
    "the same, with the bounds inferred": (JUDGE._replace(bounds=None), 50),
    "scores near 8, with 1% 7 lower": (NEAR_EIGHT, 100),
    "the same, with no bounds": (NEAR_EIGHT._replace(bounds=None), 100),
    "Beta(0.05, 2)": (Skewed(*_alike("beta", 0.05, 2), 0.05 / 2.05, (0, 1)), 30),
    "lognormal with sigma 2, no bounds": (Skewed(*_alike("lognormal", 0, 2), np.exp(2), None), 30),
    "ordinary ratings from 1 to 10": (Skewed(_ratings, _ratings, 7.3, (1, 10)), 200),
    "the same, with `bounds=(None, None)`": (Skewed(_ratings, _ratings, 7.3, OPEN), 200),
}


def make_panel(scores, starts=None, bounds=None):
    ones = np.ones(scores.shape)
    rows = {"model": np.zeros(scores.size, int), "item": np.arange(scores.size)}
    metric = Results(rows | {"score": scores.ravel()}, metrics={"score": Metric(bounds=bounds)})
    metric = metric.metric_of()
    return Panel(
        totals=scores * ones, weights=ones, present=ones > 0, metric=metric, cluster_starts=starts
    )


def draw(rng, kind, n, clustered):
    """Draw two equally good models BATCH times. `kind` is an accuracy or a distribution's name."""
    sizes = np.ceil(rng.lognormal(1.7, 0.8, n)).astype(int) if clustered else np.ones(n, int)
    shape = (2, BATCH, sizes.sum())
    if isinstance(kind, str):
        sample = getattr(rng, kind)
        scores = sample(size=shape)
        if clustered:
            scores = (scores + np.repeat(sample(size=(2, BATCH, n)), sizes, axis=2)) / 2
    else:  # Beta(4p, 4(1 - p)) gives a correlation of 0.2 within clusters.
        rates = np.repeat(rng.beta(4 * kind, 4 * (1 - kind), (2, BATCH, n)), sizes, axis=2)
        scores = (rng.random(shape) < rates).astype(float)
    return scores, (np.cumsum(sizes) - sizes if clustered else None)


def measure(kind, n, clustered, *, n_batches):
    """Coverage and width of a score, coverage of a difference, and the false-positive rate."""
    rng = np.random.default_rng(0)
    truth = MEANS.get(kind, kind)
    a = np.arange(BATCH)
    ours = []
    for _ in range(n_batches):
        (first, second), starts = draw(rng, kind, n, clustered)
        score = estimate_scores(make_panel(first, starts), ALPHA)
        null, real = (
            estimate_differences(make_panel(np.vstack([first, other]), starts), a, a + BATCH, ALPHA)
            # The weaker model fails a random half of the items, so the difference is truth / 2.
            for other in (second, first * (rng.random(first.shape) < 0.5))
        )
        covered = covers(score.low, score.high, truth), covers(real.low, real.high, truth / 2)
        ours.append([covered[0], score.high - score.low, covered[1], null.p_value <= ALPHA])
    figures = dict(zip(FIGURES, np.mean(ours, (0, 2)), strict=True))
    if not clustered and not isinstance(kind, str):
        passes = np.arange(n + 1)
        score = estimate_scores(make_panel(np.arange(n) < passes[:, None]), ALPHA)
        chance = stats.binom.pmf(passes, n, kind)
        figures["score"] = chance @ covers(score.low, score.high, truth)
        figures["width"] = chance @ (score.high - score.low)
    return figures


def draw_seeds(rng, spread, n, n_seeds=3, lone=False):
    """Some seeds each of two models of accuracy 0.6 and one of 0.5, on items of mixed hardness."""
    skill = rng.normal(np.reshape([0.6, 0.6, 0.5], (3, 1, 1, 1)), spread, (3, BATCH, n_seeds, 1))
    chance = skill + rng.uniform(-0.2, 0.2, (BATCH, 1, n))
    scores = (rng.random(chance.shape) < chance).reshape(-1, n_seeds, n).astype(float)
    model, run, _ = np.indices(scores.shape).reshape(3, -1)
    variance, df = seed_variances(model, run, scores.ravel(), np.ones(scores.size))
    if lone:  # The second model has only its first seed.
        scores[BATCH : 2 * BATCH], variance[BATCH : 2 * BATCH] = scores[BATCH : 2 * BATCH, :1], 0
        df[BATCH : 2 * BATCH] = 0
    panel, outcomes = make_panel(scores.mean(axis=1)), np.ones(len(scores), bool)
    return (
        dataclasses.replace(panel, seed_variance=variance, seed_df=df, is_binary=outcomes),
        0.6,
        0.5,
    )


def draw_lone_seed(rng, spread, n):
    return draw_seeds(rng, spread, n, n_seeds=5, lone=True)


def draw_skewed(rng, design, n):
    """A model with rare extreme scores, an equal one without them, and a worse one."""
    risky, steady = design.risky(rng, (BATCH, n)), design.steady(rng, (BATCH, n))
    floor = (design.bounds or OPEN)[0] or 0
    worse = np.where(rng.random((BATCH, n)) < 0.1, floor, design.steady(rng, (BATCH, n)))
    panel = make_panel(np.vstack([risky, steady, worse]), bounds=design.bounds)
    return panel, design.mean, 0.9 * design.mean + 0.1 * floor


def draw_documents(rng, name, n):
    """Two equal models and a worse one, on lognormal lengths. Long documents are easier."""
    size = rng.normal(0, 1, (BATCH, n))
    rates = 2 - 0.1 * size + rng.gamma(4, 0.15, size.shape) + rng.normal(0, 0.05, (3, BATCH, n))
    rates[2] += rng.gamma(2, 0.05, size.shape)
    lengths = np.tile(500 * np.exp(size), (3, 1))
    panel = Panel(
        totals=rates.reshape(-1, n) * lengths,
        weights=lengths,
        present=lengths > 0,
        metric=RATIOS[name],
    )
    truths = np.array([2.5, 2.6])  # Weighted by length, the mean of `size` is 1.
    return panel, *(np.exp(truths) if RATIOS[name].transform else truths)


def measure_design(draw_panel, kind, n, *, n_batches, seed=0):
    """As `measure`, for panels of two equal models and a third that differs."""
    rng = np.random.default_rng(seed)
    a = np.arange(BATCH)
    found = []
    for _ in range(n_batches):
        panel, truth, other = draw_panel(rng, kind, n)
        score = estimate_scores(panel, ALPHA)
        null, real = (
            estimate_differences(panel, a, a + shift, ALPHA) for shift in (BATCH, 2 * BATCH)
        )
        low, high = score.low[a], score.high[a]
        covered = covers(low, high, truth), covers(real.low, real.high, truth - other)
        width = np.full(BATCH, np.median(high - low))  # One long document can make it vast.
        warned = np.broadcast_to(score.is_risky, 3 * BATCH)[a]
        found.append([covered[0], width, covered[1], null.p_value <= ALPHA, warned])
    return dict(zip((*FIGURES, "warned"), np.mean(found, (0, 2)), strict=True))


def covers(low, high, truth):
    return (low <= truth) & (truth <= high)
