"""Every part of the package takes, and refuses, the same values of an option."""

import numpy as np
import pytest

import surescore

QUESTIONS = [{"question": f"{n}?", "choices": ["a", "b"], "answer": 0} for n in range(5)]
CALLS = {
    "n_resamples": lambda n: surescore.all_pairs(np.eye(3), n_resamples=n, rng=0).n_resamples,
    "n_items": lambda n: surescore.power(accuracy=0.5, n_items=n).benchmarks[0].n_items,
    "limit": lambda n: len(surescore.Task(QUESTIONS, limit=n, shots=n)),
}


@pytest.mark.parametrize("name", CALLS)
def test_whole_numbers(name):
    found = [CALLS[name](value) for value in (3, 3.0, np.int8(3), np.float32(3))]
    assert [(type(one), one) for one in found] == [(int, 3)] * 4
    for value in (0, 2.5, True, "3", np.nan, np.inf, 10**30, [3]):
        with pytest.raises(surescore.InputError, match=f"{name} must be a whole number"):
            CALLS[name](value)


@pytest.mark.parametrize("name", ["bootstrap", "rank", "sweep"])
def test_workers_is_not_a_count(name):
    scores = np.eye(4)
    with pytest.raises(surescore.InputError, match=r"RayCluster.*set_num_threads"):
        getattr(surescore, name)(
            scores if name == "bootstrap" else surescore.read(scores), workers=4
        )
