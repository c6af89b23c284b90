"""The cost of single cells on one thread, behind the estimates in docs/ray.md."""

import functools
import pickle

import numpy as np

import surescore
from benchmarks.harness import seconds_for
from surescore.ranking._shared import Board, Settings
from surescore.sweeps._across import _agree
from surescore.sweeps._cell import examine

N_ITEMS = 2000


def report(name, function, *arguments):
    found = []
    seconds = seconds_for(lambda: found.append(function(*arguments)))
    sent, returned = (len(pickle.dumps(one)) for one in (arguments, found[0]))
    print(f"{name}: {seconds:.3g} s, {sent / 1e6:.3g} MB in, {returned / 1e3:.3g} kB out")


def main():
    surescore.set_num_threads(1)
    rng, settings = np.random.default_rng(0), Settings(1000, 0.95, 0)
    for size in (200, 200, 2000):  # The first warms up.
        passes = rng.normal(size=(size, 1)) > rng.logistic(size=(size, N_ITEMS))
        board = Board(
            name="",
            metric_name="",
            metric=surescore.Metric(),
            models=list(map(str, range(size))),
            items=list(map(str, range(N_ITEMS))),
            totals=passes * 1.0,
            weights=np.ones(passes.shape),
        )
        report(f"{size:,} models x {N_ITEMS:,} items", examine, settings, 0.9, board)
    agree = functools.partial(_agree, settings=settings, index=0)
    agree(table := rng.normal(size=(2, 10_000)))
    report("one pair of benchmarks, 10,000 models", agree, table)


if __name__ == "__main__":
    main()
