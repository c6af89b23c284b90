import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surescore import FunctionOfSums, InputError, StreamingBootstrap, SurescoreWarning, bootstrap

RNG = np.random.default_rng(0)
X, W = (
    RNG.normal(size=(300, 2)) * 10.0 ** RNG.integers(-9, 9, (300, 1)),
    RNG.uniform(1, 5, (300, 1)),
)
KEYS = np.array([f"item {number}" for number in range(300)])


def stream(rows):
    return StreamingBootstrap("ratio", n_resamples=50, rng=3).update(
        (X[rows], W[rows]), keys=KEYS[rows]
    )


@given(st.randoms(use_true_random=False), st.lists(st.integers(0, 300), max_size=4))
def test_any_order_and_any_split_give_the_same_bits(random, cuts):
    order = np.random.default_rng(random.getrandbits(32)).permutation(300)
    first, *others = np.split(order, sorted(cuts))
    merged = stream(first)
    for number, rows in enumerate(others):
        if number % 2:
            merged.update((X[rows], W[rows]), keys=list(KEYS[rows]))
        else:
            merged.merge(pickle.loads(pickle.dumps(stream(rows))))
    result, whole = merged.result(), stream(np.arange(300)).result()
    np.testing.assert_array_equal(result.bootstrap_distribution, whole.bootstrap_distribution)
    assert result.to_dict() == whole.to_dict()
    np.testing.assert_allclose(result.estimate, X.sum(0) / W.sum())


@pytest.mark.parametrize(
    "statistic", ["mean", "mean_difference", "weighted_mean", FunctionOfSums(np.hypot)]
)
def test_shared_keys_are_clusters_and_the_spread_is_the_bootstraps(statistic):
    rng, clusters = np.random.default_rng(1), np.arange(2000) % 400
    a, b = (
        1e9 * (statistic == "mean") + rng.normal(size=400)[clusters] * 1e-3,
        rng.uniform(1, 2, 2000),
    )
    data = a if statistic == "mean" else (a, b)
    ours = StreamingBootstrap(statistic, n_resamples=5000).update(data, keys=clusters).result()
    expected = bootstrap(data, statistic, paired=True, clusters=clusters, scheme="poisson", rng=0)
    assert ours.estimate == pytest.approx(expected.estimate, rel=1e-13)
    assert ours.standard_error == pytest.approx(expected.standard_error, rel=0.04)


def test_bad_input_changes_nothing():
    streaming = stream(np.arange(100))
    before = streaming.result().to_dict()
    for action, message in [
        (lambda: streaming.update((X[:2, :1], W[:2]), keys=[1, 2]), "columns and samples changed"),
        (lambda: streaming.update((X[:2] * np.nan, W[:2]), keys=[1, 2]), "NaN"),
        (lambda: streaming.update((X[:2], W[:2]), keys=[1]), "one label for each"),
        (lambda: streaming.update(X, keys=KEYS), "ratio takes"),
        (lambda: streaming.merge(StreamingBootstrap("ratio", n_resamples=50)), "same statistic"),
        (lambda: streaming.merge(streaming), "another StreamingBootstrap"),
        (lambda: StreamingBootstrap().result(), "at least 2 items"),
        (lambda: StreamingBootstrap("median"), "takes a mean"),
    ]:
        with pytest.raises(InputError, match=message):
            action()
    assert streaming.result().to_dict() == before


@pytest.mark.filterwarnings("ignore:Resamples left out")
@pytest.mark.parametrize("sizes", [[1] * 5, [20] * 10, [60, 30, 10, 5, 5, 2, 2, 1, 1, 1]])
def test_the_interval_covers_with_few_keys(sizes):
    keys = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(size=(len(sizes), 1000))[keys]
    found = StreamingBootstrap(n_resamples=999).update(values, keys=keys).result()
    assert np.mean((found.low < 0) & (found.high > 0)) > 0.93


def test_passes_without_a_failure_keep_a_width():
    found = StreamingBootstrap().update(np.ones(30), keys=np.arange(30)).result()
    assert (found.low, found.high) == pytest.approx((0.025 ** (1 / 30), 1), abs=0.02)


def test_one_key_bounds_nothing():
    with pytest.warns(SurescoreWarning) as caught:
        found = StreamingBootstrap().update(np.arange(9.0), keys=[1] * 9).result()
    assert (found.low, found.high) == (-np.inf, np.inf)
    assert any("too few independent" in str(one.message) for one in caught)
