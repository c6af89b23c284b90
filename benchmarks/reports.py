"""From a CSV file to an HTML report, beside scipy's bootstrap of three of its pairs."""

import contextlib
import functools
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import stats

from benchmarks.harness import Limit, Peer, Row, fastest
from surescore.cli import main

TITLE = "Reports"
N_MODELS, N_ITEMS = 100, 10_000


def write_scores(path, kind, n_items):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 0.5, (N_MODELS, 1)) + rng.normal(size=n_items)
    logits += rng.logistic(size=logits.shape)
    scores = logits > 0 if kind == "pass/fail" else np.round(1 / (1 + np.exp(-logits)), 4)
    model, item = np.indices(scores.shape).reshape(2, -1)
    names = pa.array([f"model-{index}" for index in range(N_MODELS)]).take(model)
    table = pa.table({"model": names, "item": item, "score": scores.ravel().astype(float)})
    pyarrow.csv.write_csv(table, path)
    return scores.astype(float)


def report(path):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["compare", str(path), "--html", str(path.with_suffix(".html"))]) == 0
    pa.default_memory_pool().release_unused()  # Or the next run would reuse it unseen.


def bootstrap_pair(scores, batch):
    stats.bootstrap((scores[0] - scores[1],), np.mean, batch=batch, rng=0)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("pass/fail", "continuous"):
            large, small = Path(folder, "large.csv"), Path(folder, "small.csv")
            scores = write_scores(large, kind, N_ITEMS)
            write_scores(small, kind, N_ITEMS // 10)
            peer = fastest(functools.partial(bootstrap_pair, scores, batch) for batch in (16, 128))
            yield Row(
                f"CSV to HTML, {N_MODELS} models x {N_ITEMS:,} {kind} items, all pairs",
                functools.partial(report, large),
                [
                    Peer("scipy.stats.bootstrap, 3 pairs", peer, speedup=1, scale=3),
                    Peer(
                        "surescore, a tenth of the rows",
                        functools.partial(report, small),
                        speedup=1 / 12,
                        memory=12,
                        is_rival=False,
                    ),
                ],
                Limit("parsing the file", functools.partial(pyarrow.csv.read_csv, large)),
                repeats=3,
            )
