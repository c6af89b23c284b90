"""The cost of single cells on one thread."""

import functools
import pickle

import numpy as np

import surescore
from benchmarks.harness import seconds_for
from surescore._inference import StudyOptions
from surescore._panel import Panel
from surescore.sweeps._agreement import _agree
from surescore.sweeps._benchmark import examine

N_ITEMS = 2000


def report(name, function, *arguments):
    found = []
    seconds = seconds_for(lambda: found.append(function(*arguments)))
    sent, returned = (len(pickle.dumps(one)) for one in (arguments, found[0]))
    print(f"{name}: {seconds:.3g} s, {sent / 1e6:.3g} MB in, {returned / 1e3:.3g} kB out")


def main():
    surescore.set_num_threads(1)
    rng, options = np.random.default_rng(0), StudyOptions.checked(0.95, 1000, 0)
    for size in (200, 200, 2000):  # The first warms up.
        passes = rng.normal(size=(size, 1)) > rng.logistic(size=(size, N_ITEMS))
        panel = Panel(
            metric=surescore.Metric(bounds=(0, 1), full_mark=1),
            models=list(map(str, range(size))),
            items=list(map(str, range(N_ITEMS))),
            totals=passes * 1.0,
            weights=np.ones(passes.shape),
            present=np.ones(passes.shape, bool),
        )
        report(f"{size:,} models x {N_ITEMS:,} items", examine, options, 0.9, panel)
    agree = functools.partial(_agree, options=options, index=0)
    agree(table := rng.normal(size=(2, 10_000)))
    report("one pair of benchmarks, 10,000 models", agree, table)


if __name__ == "__main__":
    main()
