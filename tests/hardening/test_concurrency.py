"""The main calls give the same answers from several threads, and in a forked child."""

import multiprocessing
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import surescore
from surescore._base.caching import cached_property
from surescore.ngrams import NgramIndex

RNG = np.random.default_rng(0)
SCORES = RNG.random((300, 6))
LOGITS, TARGETS = RNG.normal(size=(40, 9000)).astype("f"), RNG.integers(9000, size=40)
HIDDEN, WEIGHT = LOGITS[:, :16], LOGITS[:16].T
SIZES = np.geomspace(1, 100, 8)
RUNS = {"x": SIZES, "y": 1 + SIZES**-0.5 + SCORES[:8, 0] / 100}
FEW = {"n_resamples": 300, "rng": 0}


@pytest.fixture
def calls(tmp_path, set_threads):
    set_threads(3)
    results = surescore.read(SCORES)
    benchmarks = surescore.Results(
        results.to_arrow().append_column("benchmark", [np.arange(SCORES.size) % 3])
    )
    results.write(tmp_path / "results")
    # A cell that spans lines, and is longer than the csv module allows by default.
    (tmp_path / "task.csv").write_text("text,id\n" + f'"{"a" * 200_000}\nb"\n' * 9)
    tokens = RNG.integers(9, size=200_000)
    index = NgramIndex.build(tokens, tmp_path / "index")
    return [
        lambda: surescore.token_logprobs(LOGITS, TARGETS).tolist(),
        lambda: surescore.token_kl(LOGITS, LOGITS[::-1]).tolist(),
        lambda: surescore.linear_logprobs(HIDDEN, WEIGHT, TARGETS).tolist(),
        lambda: surescore.bootstrap(SCORES[:, 0], "iqm", **FEW).low,
        lambda: surescore.permutation_test(tuple(SCORES.T[:2]), "mean_difference", **FEW).pvalue,
        lambda: surescore.compare(results, **FEW).to_dict(),
        lambda: surescore.compare(results, adjustment="max-t", **FEW).to_dict(),
        lambda: surescore.audit.calibration(SCORES[:, 0] > 0.5, SCORES[:, 1], **FEW).to_dict(),
        lambda: surescore.rank(results, **FEW).to_dict(),
        lambda: surescore.sweep(benchmarks, **FEW).to_dict(),
        lambda: surescore.scaling.fit("power", RUNS, **FEW).to_dict(),
        lambda: results.write(tmp_path / "results"),
        lambda: surescore.read(tmp_path / "results").to_arrow().to_pydict(),
        lambda: list(surescore.Task(tmp_path / "task.csv", fields={"id": None})._loaded.items()),
        lambda: index.overlap(tokens[:500], parts=4).tolist(),
    ]


def test_eight_threads_at_once(calls):
    expected, interval = [call() for call in calls], sys.getswitchinterval()
    filters = warnings.filters.copy()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            for call, answer in zip(calls, expected, strict=True):
                started = [pool.submit(call) for _ in range(8)]
                assert all(one.result() == answer for one in started)
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_while_another_thread_is_in_a_call(calls):
    expected, stop = [call() for call in calls], threading.Event()

    def keep_busy():
        while not stop.is_set():
            surescore.bootstrap(LOGITS.ravel(), method="percentile", **FEW)

    def check():
        sys.exit([call() for call in calls] != expected)

    busy = threading.Thread(target=keep_busy)
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    busy.start()
    child.start()
    stop.set()
    busy.join()
    child.join(300)
    assert child.exitcode == 0


def test_cached_properties_of_two_objects_do_not_wait_for_each_other():
    barrier = threading.Barrier(2, timeout=60)

    class Slow:
        place = cached_property(lambda self: barrier.wait())

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda one: (one.place, one.place), [Slow(), Slow()])) == [
            (0, 0),
            (1, 1),
        ]
