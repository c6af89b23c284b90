"""Exact tests at any size, and many tests at once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import surescore
from benchmarks.harness import Peer, Row, fastest

TITLE = "Exact tests and many tests"
PERMUTATIONS = 5000


def exact_row(work: str, speedup: float | None, *arguments: Any, **options: Any) -> Row:
    test = partial(surescore.permutation_test, *arguments, keep_distribution=False, **options)
    sampled = partial(test, n_resamples=10_000, rng=0)
    peer = Peer("ours, 10,000 resamples", sampled, speedup=speedup, is_rival=False)
    return Row(work, partial(test, n_resamples=np.inf), [peer], repeats=9)


def max_t_by_numpy(a: Any, b: Any, batch: int) -> Any:
    """Westfall and Young's step-down. With samples of one size, t rises with one product."""
    rng, pooled, n, m = np.random.default_rng(0), np.vstack([a, b]), len(a), len(b)
    pooled = (pooled - pooled.mean(axis=0)) / pooled.std(axis=0)

    def extremity(members: Any, values: Any, squares: Any) -> Any:
        sums = members @ values
        if n == m:
            return np.abs(sums, out=sums)
        sums *= sums
        variance = members @ squares
        variance *= 1 / (n * (n - 1)) - 1 / (m * (m - 1))
        variance += (n + m) / (m * (m - 1))
        variance -= sums * (1 / (n * n * (n - 1)) + 1 / (m * m * (m - 1)))
        return np.divide(sums, variance, out=sums)

    in_first = 1.0 * (np.arange(n + m) < n)
    observed = extremity(in_first, pooled, pooled**2)
    order, counts = np.argsort(observed), np.ones(len(observed))
    observed, pooled = observed[order], pooled.take(order, axis=1)
    squares = pooled**2
    for _ in range(PERMUTATIONS // batch):
        null = extremity(rng.permuted(np.tile(in_first, (batch, 1)), axis=1), pooled, squares)
        counts += (np.maximum.accumulate(null, axis=1, out=null) >= observed).sum(axis=0)
    return np.maximum.accumulate(counts[::-1])[::-1][np.argsort(order)] / (PERMUTATIONS + 1)


def max_t_row(a: Any, b: Any, speedup: float | None) -> Row:
    options = {"adjustment": "max-t", "keep_distribution": False, "n_resamples": PERMUTATIONS}
    ways = (partial(max_t_by_numpy, a, b, batch) for batch in (50, 250))
    return Row(
        f"max-T, 20,000 columns of {len(a)} + {len(b)}, 5,000 permutations",
        partial(surescore.permutation_test, (a, b), "t", rng=0, **options),
        [Peer("NumPy's matrix products", fastest(ways), speedup=speedup)],
        megabytes=speedup and 100,
    )


def rows() -> Iterator[Row]:
    rng, flips = np.random.default_rng(0), {"permutation_type": "samples"}
    x, y = rng.normal(size=(2, 10_000))
    yield exact_row("exact sign flip, n = 10,000", 3, (x + 0.05,), "mean", **flips)
    halves = (x[:5000] + 0.1, y[:5000])
    yield exact_row("exact two-sample test, 5,000 + 5,000", 3, halves, "mean_difference")
    heavy = rng.standard_cauchy(10_000)
    yield exact_row("exact sign flip, 10,000 Cauchy values", None, (heavy,), "mean", **flips)
    halves = (heavy[:500], heavy[500:1000])
    yield exact_row(
        "exact two-sample test, 500 + 500 Cauchy values", None, halves, "mean_difference"
    )
    a, b = rng.normal(size=(2, 50, 20_000))
    a[:, :100] += 1.2
    yield exact_row("exact p-values, 20,000 columns of 50 + 50, 100 with an effect", 2, (a, b), "t")
    yield max_t_row(a, b, 3)
    yield max_t_row(a, b[:40], None)
