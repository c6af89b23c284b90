"""Any numeric option, given an absurd value, is refused by name, unless it has a meaning."""

from functools import partial

import numpy as np
import pytest

import surescore
from surescore import InputError, audit, scaling

pytestmark = pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")

RNG = np.random.default_rng(0)
SCORES = RNG.random((40, 4))
X, Y = SCORES.T[:2]
RIGHT, JUDGED = X > 0.4, X > 0.5
TABLE = {
    "model": np.tile(list("abcd"), 40),
    "item": np.arange(40).repeat(4),
    "benchmark": np.arange(4).repeat(40),
    "score": SCORES.round().ravel(),
}
RESULTS = surescore.Results(TABLE)
SIZES = np.geomspace(1, 100, 8)
RUNS = {"x": SIZES, "y": 1 + SIZES**-0.5 + X[:8] / 100}
QUESTIONS = [{"question": f"{i}?", "choices": ["a", "b"], "answer": 0} for i in range(3)]
FEW = {"n_resamples": 99}

CALLS = [
    (partial(surescore.bootstrap, X, **FEW), "n_resamples confidence_level axis batch rng"),
    (partial(surescore.bootstrap, X, np.std, **FEW), "n_resamples batch"),
    (
        partial(surescore.permutation_test, (X, Y), surescore.Difference("var"), **FEW),
        "n_resamples batch",
    ),
    (partial(surescore.all_pairs, SCORES, **FEW), "n_resamples baseline confidence_level"),
    (surescore.StreamingBootstrap, "n_resamples rng"),
    (surescore.CalibrationError, "bins"),
    (partial(surescore.compare, RESULTS, **FEW), "n_resamples confidence_level margin k rng"),
    (
        partial(surescore.power, accuracy=0.5, difference=0.1),
        "difference power comparisons accuracy correlation",
    ),
    (partial(surescore.power, item_variance=0.2, n_items=99), "n_items item_variance run_variance"),
    (
        partial(surescore.rank, RESULTS, method="swiss", n_tournaments=99, **FEW),
        "n_resamples n_tournaments",
    ),
    (partial(surescore.sweep, RESULTS, **FEW), "n_resamples last_checkpoints subset_agreement"),
    (partial(scaling.fit, "power", RUNS, **FEW), "n_resamples holdout drop_highest"),
    (partial(audit.abstention, Y, RIGHT), "max_error confidence_level"),
    (partial(audit.agreement, RIGHT, JUDGED), "n_resamples"),
    (partial(audit.calibration, RIGHT, Y, **FEW), "n_resamples bins"),
    (partial(audit.holdout_gap, X, Y), "n_resamples"),
    (partial(audit.min_k, list(-SCORES), members=RIGHT, **FEW), "n_resamples k"),
    (partial(audit.provenance, -X, np.arange(40)), "n_resamples"),
    (partial(audit.substitution, ["a b", "a"] * 4, ["b"] * 8, **FEW), "n_resamples length"),
    (partial(audit.substitution_by_logprobs, -X, -Y), "n_resamples"),
    (
        partial(
            audit.exchangeability,
            list(map(str, X)),
            lambda texts: -RNG.random(len(texts)),
            shards=4,
        ),
        "shards shuffles",
    ),
    (partial(surescore.Task, QUESTIONS), "limit shots seed variants"),
    (
        partial(surescore.cross_entropy, SCORES, [0] * 40),
        "label_smoothing z_loss logit_scale softcap temperature ignore_index",
    ),
]
ABSURD = [10**12, 10**30, -1, float("nan"), float("inf")]
# The values among those that have a meaning.
MEANINGFUL = {
    **dict.fromkeys(["batch", "comparisons", "n_items", "limit", "seed"], (10**12,)),
    **dict.fromkeys(
        ["rng", "margin", "difference", "item_variance", "run_variance"], (10**12, 10**30)
    ),
    **dict.fromkeys(["z_loss", "logit_scale", "softcap", "temperature"], (10**12, 10**30)),
    **dict.fromkeys(["axis", "correlation"], (-1,)),
    "ignore_index": (10**12, -1),
    "shots": (10**12,),  # Too many are refused for each item, as its prompt is made.
}


@pytest.mark.parametrize(("call", "names"), CALLS)
def test_absurd_values(call, names, memory_cap):
    assert call() is not None
    found, expected = {}, {}
    for name in names.split():
        for value in ABSURD:
            expected[name, value] = "accepted" if value in MEANINGFUL.get(name, ()) else "refused"
            try:
                call(**{name: value})
                found[name, value] = "accepted"
            except (InputError, TypeError) as error:
                found[name, value] = "refused" if name in str(error) else f"not named: {error}"
    assert found == expected
