"""The resampling engine, beside SciPy at its best batch size and other peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import foostrap
import numba
import numpy as np
import rapidstats
import tsbootstrap
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import surescore
from benchmarks import limits
from benchmarks.harness import Peer, Row, Work, fastest

# rliable needs a release of arch that calls a decorator as pandas 2 spelt it.
with mock.patch("pandas.util._decorators.deprecate_kwarg", return_value=lambda method: method):
    from rliable import library, metrics

TITLE = "Resampling (10,000 resamples unless stated)"
N = RESAMPLES = 10_000
OPTIONS = {"n_resamples": RESAMPLES, "rng": 0}
DRAW_BITS = 8
INDICES = limits.generator(N * RESAMPLES * DRAW_BITS)
COINS = limits.generator(N * RESAMPLES)
PERCENTILE = {"method": "percentile"}


def scipy_peer(
    test: Callable[..., object],
    data: tuple[Any, ...],
    statistic: Callable[..., object],
    speedup: float | None,
    *,
    scale: int = 1,
    name: str = "SciPy",
    batches: tuple[int, ...] = (3, 10, 50, 250),
    **options: Any,
) -> Peer:
    def run(batch: int) -> Work:
        count = RESAMPLES // scale
        return lambda: test(data, statistic, n_resamples=count, batch=batch, rng=0, **options)

    return Peer(name, fastest(map(run, batches)), speedup=speedup, scale=scale)


def by_foostrap(values: Any, statistic: str, method: str, count: int) -> Work:
    options = {
        "statistic": statistic,
        "boot_samples": count,
        "ci_method": method,
        "random_state": 0,
    }
    return fastest(partial(foostrap.foostrap, values, parallel=x, **options) for x in (True, False))


def by_rapidstats(statistic: str, data: tuple[Any, ...], method: str, count: int) -> Work:
    """Its Poisson weights are no faster than these, its default draws."""
    return partial(getattr(rapidstats.Bootstrap(count, method=method, seed=0), statistic), *data)


def by_tsbootstrap(values: Any, statistic: Any, count: int, scheme: Any = None) -> Work:
    """Its compiled back end has only the percentile interval."""
    options = {"n_bootstraps": count, "random_state": 0, "backend": "compiled"}
    return partial(
        tsbootstrap.conf_int, values, statistic, method=scheme or tsbootstrap.IID(), **options
    )


def mean_peers(values: Any, method: str, count: int = RESAMPLES) -> list[Peer]:
    """The compiled bootstraps."""
    if method == "percentile":
        series = by_tsbootstrap(values, "mean", count)
    else:
        options = {"method": tsbootstrap.IID(), "kind": "bca", "n_bootstraps": count}
        series = partial(tsbootstrap.conf_int, values, "mean", random_state=0, **options)
    peers = [
        Peer("foostrap", by_foostrap(values, "mean", method, count)),
        Peer("tsbootstrap", series),
    ]
    # Thousands of resamples overflow the stack in rapidstats 0.4.2, and a jackknife does not scale.
    if (fewer := min(count, 500)) == count or method == "percentile":
        peers.append(
            Peer(
                "rapidstats", by_rapidstats("mean", (values,), method, fewer), scale=count // fewer
            )
        )
    return peers


@numba.njit(parallel=True, fastmath=True)
def numba_means(values: Any, resamples: int) -> Any:
    means = np.empty(resamples)
    for resample in numba.prange(resamples):
        total = 0.0
        for _ in range(len(values)):
            total += values[np.random.randint(len(values))]  # noqa: NPY002 (numba's own generator)
        means[resample] = total / len(values)
    return means


def mean_difference(a: Any, b: Any, axis: int) -> Any:
    return a.mean(axis) - b.mean(axis)


def counts_times_matrix(scores: Any, batch: int) -> Any:
    """Return only the models' bootstrap means, which is less than `all_pairs` does."""
    rng, means = np.random.default_rng(0), []
    for _ in range(RESAMPLES // batch):
        counts = [np.bincount(drawn, minlength=N) for drawn in rng.integers(N, size=(batch, N))]
        means.append(np.array(counts, float) @ scores / N)
    return np.concatenate(means)


def with_threads(count: int, work: Work) -> Work:
    def run() -> None:
        before = surescore.get_num_threads()
        surescore.set_num_threads(count)
        work()
        surescore.set_num_threads(before)

    return run


def mean_rows(x: Any) -> Iterator[Row]:
    def mean() -> object:
        return surescore.bootstrap(x, **PERCENTILE, **OPTIONS)

    loop = Peer(
        "parallel numba loop", lambda: np.quantile(numba_means(x, RESAMPLES), [0.025, 0.975]), 3
    )
    yield Row(
        "mean, n = 10,000",
        mean,
        [
            scipy_peer(stats.bootstrap, (x,), np.mean, 15, **PERCENTILE),
            loop,
            *mean_peers(x, "percentile"),
        ],
        INDICES,
    )
    passed = (x > 0) * 1.0
    yield Row(
        "mean of 0/1 scores, n = 10,000",
        lambda: surescore.bootstrap(passed, **PERCENTILE, **OPTIONS),
        [
            scipy_peer(stats.bootstrap, (passed,), np.mean, 300, **PERCENTILE),
            *mean_peers(passed, "percentile"),
        ],
    )
    yield Row(
        "mean, BCa, n = 10,000",
        lambda: surescore.bootstrap(x, **OPTIONS),
        [scipy_peer(stats.bootstrap, (x,), np.mean, 20), *mean_peers(x, "BCa")],
        INDICES,
    )
    yield Row(
        "mean, two threads",
        with_threads(2, mean),
        [Peer("ours, one thread", with_threads(1, mean), 1.8, is_rival=False)],
        INDICES,
        repeats=15,
    )
    huge = np.random.default_rng(1).normal(size=10**7)
    yield Row(
        "mean, BCa, n = 10^7, 1,000 resamples",
        lambda: surescore.bootstrap(huge, n_resamples=1000, rng=0),
        [Peer("ours, as many draws at n = 10,000", mean, speedup=0.5, scale=100, is_rival=False)],
        limits.generator(len(huge) * 1000 * DRAW_BITS),
        repeats=3,
        megabytes=100,
    )


def other_bootstrap_rows(x: Any, y: Any, rng: np.random.Generator) -> Iterator[Row]:
    scores = rng.normal(size=(N, 100))
    one_pair = scipy_peer(
        stats.bootstrap, (scores[:, 0] - scores[:, 1],), np.mean, 100, **PERCENTILE
    )
    products = fastest(
        lambda batch=batch: counts_times_matrix(scores, batch) for batch in (100, 500)
    )
    yield Row(
        "all pairs of 100 models, n = 10,000",
        lambda: surescore.all_pairs(scores, **OPTIONS),
        [
            Peer("SciPy, pair by pair", one_pair.run, speedup=100, scale=4950),
            Peer("NumPy counts times matrix", products, speedup=2),
        ],
        limits.arithmetic(RESAMPLES * scores.size, bits=64),
        repeats=3,
    )
    medians = [
        Peer("foostrap", by_foostrap(x, "quantile", "percentile", RESAMPLES)),
        Peer("tsbootstrap", by_tsbootstrap(x, ("quantile", 0.5), RESAMPLES // 10), scale=10),
    ]
    for name, statistic, speedup, limit, others in (
        ("median", np.median, 200, None, medians),
        ("iqm", lambda values, axis: stats.trim_mean(values, 0.25, axis=axis), 20, INDICES, []),
    ):
        yield Row(
            f"`{name}`, n = 10,000",
            lambda name=name: surescore.bootstrap(x, name, **PERCENTILE, **OPTIONS),
            [
                scipy_peer(stats.bootstrap, (x,), statistic, speedup, scale=10, **PERCENTILE),
                *others,
            ],
            limit,
        )
    judged = ((x > 0) * 1, x + y)
    slow = {"scale": 100, "name": "SciPy with scikit-learn", "batches": (10,), "paired": True}
    for name, statistic, speedup, theirs, over_theirs, scale in (
        ("auc", roc_auc_score, 100, "roc_auc", None, 10),
        ("average_precision", average_precision_score, 200, "average_precision", 10, 100),
    ):
        compiled = by_rapidstats(theirs, judged, "percentile", RESAMPLES // scale)
        yield Row(
            f"`{name}`, n = 10,000",
            lambda name=name: surescore.bootstrap(judged, name, **PERCENTILE, **OPTIONS),
            [
                scipy_peer(stats.bootstrap, judged, statistic, speedup, **slow, **PERCENTILE),
                Peer("rapidstats", compiled, speedup=over_theirs, scale=scale),
            ],
            INDICES,
        )
    runs, tasks = rng.lognormal(size=(5, 55)), np.tile(np.arange(55), 5)

    def by_rliable() -> object:
        return library.get_interval_estimates(
            {"": runs}, lambda table: np.array([metrics.aggregate_iqm(table)]), reps=500
        )

    yield Row(
        "`iqm` over strata, 5 runs x 55 tasks, 50,000 resamples",
        lambda: surescore.bootstrap(
            runs.ravel(), "iqm", strata=tasks, n_resamples=50_000, rng=0, **PERCENTILE
        ),
        [Peer("rliable", by_rliable, speedup=200, scale=100)],
    )


def unfavourable_rows(x: Any) -> Iterator[Row]:
    """Where a kernel has little or nothing to do."""
    few = x[:20]
    small = {"n_resamples": 100, "rng": 0}
    yield Row(
        "mean, BCa, n = 20, 100 resamples",
        lambda: surescore.bootstrap(few, **small),
        [
            Peer("SciPy", lambda: stats.bootstrap((few,), np.mean, **small), 5),
            *mean_peers(few, "BCa", 100),
        ],
        calls=200,
    )

    def spread(values: Any, axis: int) -> Any:
        return np.abs(values).mean(axis)

    yield Row(
        "a Python callable, BCa, n = 20, 100 resamples",
        lambda: surescore.bootstrap(few, spread, **small),
        [Peer("SciPy", lambda: stats.bootstrap((few,), spread, **small), 1)],
        calls=200,
    )
    yield Row(
        "a Python callable, BCa, n = 100",
        lambda: surescore.bootstrap(x[:100], spread, **OPTIONS),
        [scipy_peer(stats.bootstrap, (x[:100],), spread, 1, batches=(250, 1000, RESAMPLES))],
        calls=5,
    )
    yield Row(
        "a Python callable, n = 10,000",
        lambda: surescore.bootstrap(x, spread, **PERCENTILE, **OPTIONS),
        [scipy_peer(stats.bootstrap, (x,), spread, 1, **PERCENTILE)],
        repeats=3,
    )


def permutation_rows(x: Any, y: Any, rng: np.random.Generator) -> Iterator[Row]:
    test, flips = stats.permutation_test, {"permutation_type": "samples"}
    forms = [((x, y), mean_difference), ((x - y,), np.mean)]
    flippers = [
        scipy_peer(test, *form, 500, scale=50, batches=(3, 20), **flips).run for form in forms
    ]
    yield Row(
        "paired sign flips, n = 10,000",
        lambda: surescore.permutation_test((x, y), "mean_difference", **flips, **OPTIONS),
        [Peer("SciPy", fastest(flippers), speedup=500, scale=50)],
        COINS,
    )
    halves = (x[:5000], y[:5000])
    yield Row(
        "two-sample permutation, 5,000 + 5,000",
        lambda: surescore.permutation_test(halves, "mean_difference", **OPTIONS),
        [scipy_peer(test, halves, mean_difference, 50, scale=10)],
        COINS,
    )
    pair, pairings = tuple(rng.normal(size=(2, 100_000))), {"permutation_type": "pairings"}
    moved, fixed = (stats.zscore(stats.rankdata(values)) for values in pair)
    ranked = {"scale": 100, "batches": (1, 4, 20), "name": "SciPy on ranks", **pairings}
    yield Row(
        "Spearman pairing test, n = 100,000",
        lambda: surescore.permutation_test(pair, "spearman", **pairings, **OPTIONS),
        [scipy_peer(test, (moved,), lambda ranks, axis: ranks @ fixed / len(fixed), 20, **ranked)],
        limits.generator(len(fixed) * RESAMPLES * 32),
        repeats=3,
    )


def rows() -> Iterator[Row]:
    numba.set_num_threads(min(surescore.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, N))
    yield from mean_rows(x)
    yield from other_bootstrap_rows(x, y, rng)
    yield from unfavourable_rows(x)
    yield from permutation_rows(x, y, rng)
