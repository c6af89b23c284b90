"""Whole resampling studies: many data sets, users' statistics, series, regression and BLEU."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import numba
import numpy as np
import tsbootstrap
from sacrebleu import significance
from sacrebleu.metrics import BLEU
from scipy import signal, stats

import surescore
from benchmarks import limits
from benchmarks.harness import Peer, Row, fastest
from benchmarks.resampling import (
    OPTIONS,
    PERCENTILE,
    RESAMPLES,
    N,
    by_foostrap,
    by_rapidstats,
    by_tsbootstrap,
    scipy_peer,
)
from surescore.results._corpus import CORPUS_FUNCTIONS

# This release of arch calls a decorator as pandas 2 spelt it.
with mock.patch("pandas.util._decorators.deprecate_kwarg", return_value=lambda method: method):
    from arch.bootstrap import StationaryBootstrap

TITLE = "Resampling studies (10,000 resamples unless stated)"


@numba.njit
def mean_deviation(values: Any) -> float:
    centre, total = values.mean(), 0.0
    for value in values:
        total += abs(value - centre)
    return total / len(values)


@numba.njit(parallel=True)
def numba_loop(values: Any, resamples: int) -> Any:
    found = np.empty(resamples)
    for resample in numba.prange(resamples):
        drawn = np.empty_like(values)
        for i in range(len(values)):
            drawn[i] = values[np.random.randint(len(values))]  # noqa: NPY002 (numba's generator)
        found[resample] = mean_deviation(drawn)
    return found


def data_set_rows(rng: np.random.Generator) -> Iterator[Row]:
    table, options = rng.normal(size=(10_000, 100)), {"n_resamples": 999, "axis": 1, "rng": 0}

    def by_scipy(method: str, rows: int, batch: int) -> Any:
        """On a tenth of the data sets, some at a time."""
        return lambda: [
            stats.bootstrap((part,), np.mean, method=method, batch=batch, **options)
            for part in np.split(table[:1000], 1000 // rows)
        ]

    def one_by_one(name: str, works: list[Any]) -> Peer:
        return Peer(name, lambda: [work() for work in works], scale=len(table) / len(works))

    for method in ("percentile", "BCa"):
        compiled = [
            one_by_one("foostrap", [by_foostrap(row, "mean", method, 999) for row in table[:100]]),
            one_by_one(
                "rapidstats", [by_rapidstats("mean", (row,), method, 999) for row in table[:10]]
            ),
        ]
        if method == "percentile":
            compiled.append(Peer("tsbootstrap", by_tsbootstrap(table.T.copy(), "mean", 999)))
        ways = [by_scipy(method, *shape) for shape in ((1000, 3), (100, 20), (100, 999), (10, 999))]
        yield Row(
            f"mean, {method}, 10,000 data sets of 100, 999 resamples",
            lambda method=method: surescore.bootstrap(
                table, method=method, keep_distribution=False, **options
            ),
            [Peer("SciPy", fastest(ways), speedup=40, scale=10), *compiled],
            limits.arithmetic(999 * table.size, bits=64),
        )
    yield Row(
        "mean, studentized, 10,000 data sets of 100, 999 resamples",
        lambda: surescore.bootstrap(
            table, method="studentized", keep_distribution=False, **options
        ),
        [],
        megabytes=20,
    )


def numba_rows(rng: np.random.Generator) -> Iterator[Row]:
    for n, speedup, scale in ((100, 5, 1), (N, None, 10)):
        x = rng.normal(size=n)
        yield Row(
            f"a numba statistic, n = {n:,}",
            lambda x=x: surescore.bootstrap(x, mean_deviation, **PERCENTILE, **OPTIONS),
            [
                scipy_peer(
                    stats.bootstrap, (x,), mean_deviation, speedup, scale=scale, **PERCENTILE
                ),
                Peer(
                    "parallel numba loop",
                    lambda x=x: np.quantile(numba_loop(x, RESAMPLES), [0.025, 0.975]),
                    speedup=1,
                ),
            ],
        )


def design_rows(rng: np.random.Generator) -> Iterator[Row]:
    series = signal.lfilter([1], [1, -0.5], rng.normal(size=N))

    blocks = tsbootstrap.StationaryBlock(avg_block_length=20)

    def by_arch() -> object:
        resampler = StationaryBootstrap(20, series, seed=0)
        return resampler.conf_int(np.mean, reps=RESAMPLES // 10, method="percentile")

    yield Row(
        "stationary bootstrap of a mean, n = 10,000, blocks of 20",
        lambda: surescore.bootstrap(
            series, scheme="stationary", block_length=20, **PERCENTILE, **OPTIONS
        ),
        [
            Peer("arch", by_arch, speedup=50, scale=10),
            Peer("tsbootstrap", by_tsbootstrap(series, "mean", RESAMPLES, blocks)),
        ],
    )
    x = rng.normal(size=(N, 10))
    y = x.sum(axis=1) + rng.normal(size=N)

    def by_lstsq() -> object:
        draws = (rng.integers(N, size=N) for _ in range(RESAMPLES // 50))
        fits = [np.linalg.lstsq(x.take(rows, 0), y.take(rows))[0] for rows in draws]
        return np.quantile(fits, [0.025, 0.975], axis=0)

    yield Row(
        "regression by pairs, n = 10,000, 10 columns",
        lambda: surescore.bootstrap((x, y), surescore.Regression(), **PERCENTILE, **OPTIONS),
        [Peer("NumPy `lstsq` loop", by_lstsq, speedup=30, scale=50)],
    )


def bleu_rows(rng: np.random.Generator) -> Iterator[Row]:
    sentences = [rng.integers(5000, size=rng.integers(8, 40)) for _ in range(3000)]

    def texts(errors: float) -> list[str]:
        garbled = (np.where(rng.random(len(one)) < errors, one + 1, one) for one in sentences)
        return [" ".join(map(str, one)) for one in garbled]

    references, systems = texts(0), {"a": texts(0.3), "b": texts(0.305)}
    metric = BLEU(references=[references])
    counts = [metric._extract_corpus_statistics(one, None) for one in systems.values()]
    baseline = (counts[0], significance.Result(metric._aggregate_and_compute(counts[0]).score))

    def by_sacrebleu(test: Any) -> object:
        with mock.patch.object(metric, "_extract_corpus_statistics", return_value=counts[1]):
            return test(
                {"BLEU": baseline},
                "b",
                systems["b"],
                None,
                {"BLEU": metric},
                RESAMPLES // 10,
                seed=1,
            )

    bleu = surescore.FunctionOfSums(lambda *sums: CORPUS_FUNCTIONS["bleu"](np.stack(sums, -1)))
    columns = tuple(np.hstack(counts).T)
    swapper = Peer("sacrebleu", lambda: by_sacrebleu(significance._paired_ar_test), 30, scale=10)
    yield Row(
        "BLEU, paired permutation test of 3,000 counted sentences",
        lambda: surescore.permutation_test(
            columns, surescore.Difference(bleu), permutation_type="samples", **OPTIONS
        ),
        [swapper],
    )
    yield Row(
        "BLEU, paired bootstrap of 3,000 counted sentences",
        lambda: surescore.bootstrap(columns, surescore.Difference(bleu), paired=True, **OPTIONS),
        [Peer("sacrebleu", lambda: by_sacrebleu(significance._paired_bs_test), 30, scale=10)],
    )
    results = surescore.corpus_scores(systems, references, metric="bleu")
    yield Row(
        "BLEU, `compare` on 3,000 counted sentences",
        lambda: surescore.compare(results, n_resamples=RESAMPLES),
        [swapper],
    )


def rows() -> Iterator[Row]:
    numba.set_num_threads(min(surescore.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
    for part in (data_set_rows, numba_rows, design_rows, bleu_rows):
        yield from part(np.random.default_rng(0))
