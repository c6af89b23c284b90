"""The Triton resampling kernels, through the public API, against the CPU's draws and exact laws."""

from unittest import mock

import numpy as np
import pytest
import torch
from scipy import stats

import surescore
from surescore.resampling import _device, _pairs, _sums

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 1100, 6))
SEED = 2**63 + 5
BASIC = {"rng": SEED, "method": "basic"}


@pytest.fixture
def on_gpu(triton_device, monkeypatch):
    """Return a function that makes tensors. However small they are, the kernels get the work."""
    for name in ("_LEAST_GPU_VALUES", "_LEAST_GPU_TERMS", "_LEAST_GPU_SHUFFLED_COLUMNS"):
        monkeypatch.setattr(_sums, name, 0)
    monkeypatch.setattr(_pairs, "_LEAST_GPU_MODELS", 0)
    monkeypatch.setattr(_device, "_LEAST_PLACED_VALUES", 0)
    return lambda values: torch.tensor(values, device=triton_device)


@pytest.fixture
def set_constant(triton_device, monkeypatch):
    return lambda name, value: monkeypatch.setattr(f"surescore.resampling._gpu.{name}", value)


def means_of(data, *statistic, **options):
    found = surescore.bootstrap(data, *statistic, **BASIC, **options).bootstrap_distribution
    return found.cpu().numpy() if torch.is_tensor(found) else found


def callable_mean(values, axis):
    return values.mean(axis)


@pytest.mark.parametrize("columns", [1, 3, 6])
@pytest.mark.parametrize("strata", [None, np.arange(1100) % 7])
def test_random_draws_are_the_cpus(on_gpu, columns, strata):
    data, options = X[:, :columns], {"n_resamples": 4, "strata": strata}
    expected = means_of(data, callable_mean, **options)
    np.testing.assert_allclose(means_of(on_gpu(data), **options), expected)


def test_rejected_draws_are_redrawn_as_on_the_cpu(on_gpu, set_constant):
    set_constant("_LEAST_IN_ORDER", 10**6)
    data = np.arange(150_000.0)  # Three programs, and about four rejections a resample.
    expected = means_of(data, callable_mean, n_resamples=2)
    np.testing.assert_allclose(means_of(on_gpu(data), n_resamples=2), expected, rtol=1e-14)


def test_draws_in_order_are_multinomial_and_the_same_for_any_columns(on_gpu, set_constant):
    units, resamples = 300, 64  # Two programs, and a short last piece.
    set_constant("_LEAST_IN_ORDER", 0)
    set_constant("_PIECES", 2)
    set_constant("_MARGIN", 1)  # So that some resamples overshoot.
    counts = (units * means_of(on_gpu(np.eye(units)), n_resamples=resamples).T).round()
    assert (counts.sum(axis=1) == units).all()
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    tally = np.bincount(np.minimum(counts, 5).astype(int).ravel())
    law = np.diff(stats.binom.cdf([-1, 0, 1, 2, 3, 4, units], units, 1 / units))
    assert stats.chisquare(tally, law * counts.size).pvalue > 1e-3
    sizes = np.array([128, 128, 44])
    scatter = ((np.add.reduceat(counts, [0, 128, 256], axis=1) - sizes) ** 2 / sizes).sum()
    assert 1e-3 < stats.chi2.cdf(scatter, 2 * resamples) < 1 - 1e-3

    # Only a resample that overshot makes all of its draws at random.
    data = X[:units, :2]
    expected = (counts @ data / units).T
    overshot = np.isclose(expected, means_of(data, callable_mean, n_resamples=resamples)).all(0)
    assert 2 <= overshot.sum() <= 20
    count = np.flatnonzero(overshot)[0] + 2
    earlier = surescore.bootstrap(on_gpu(data), n_resamples=2, **BASIC)
    extended = means_of(on_gpu(data), n_resamples=count, bootstrap_result=earlier)
    np.testing.assert_allclose(extended, expected[:, : count + 2])


def test_the_number_of_draws_in_a_piece_is_poisson(triton_device):
    from surescore.kernels import bootstrap
    from surescore.resampling import _gpu

    ones = torch.ones(10_000, 1, dtype=torch.float64, device=triton_device)
    law, resamples = _gpu.GpuBootstrapSums(np.array([0, 10_000]), ones)._law, 4096
    sums, drawn = ones.new_empty(resamples), ones.new_empty(resamples, dtype=torch.int32)
    one_piece = (sums, drawn, ones, law, 1, 128, SEED, 0, 0, resamples)
    bootstrap.in_order.kernel[(4,)](*one_piece, PIECES=1, RESAMPLES=1024)
    assert torch.equal(sums, drawn.double())
    edges = np.array([-1, *range(95, 150, 3), 999])
    tally = np.histogram(drawn.cpu(), edges + 0.5)[0]
    assert (
        stats.chisquare(tally, resamples * np.diff(stats.poisson.cdf(edges, 121.6))).pvalue > 1e-3
    )


@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "studentized"])
@pytest.mark.parametrize("statistic", ["mean", "ratio"])
def test_intervals_found_on_the_device_are_the_hosts(triton_device, monkeypatch, method, statistic):
    # The last column is constant, and the one before has ratios that are undefined.
    above, below = np.exp(X[:20, :4]), np.ones((20, 4))
    above[:, 3], below[2:, 2] = 1, 0
    data = (above,) if statistic == "mean" else (above, below)
    monkeypatch.setattr(_device, "_LEAST_PLACED_VALUES", 0)
    with pytest.warns(surescore.SurescoreWarning):
        ours, expected = (
            surescore.bootstrap(samples, statistic, method=method, n_resamples=200, rng=0)
            for samples in (tuple(torch.tensor(x, device=triton_device) for x in data), data)
        )
    assert (ours.warnings, ours.method) == (expected.warnings, expected.method)
    for name in ("estimate", "low", "high", "standard_error", "bootstrap_distribution"):
        np.testing.assert_allclose(getattr(ours, name).cpu(), getattr(expected, name), rtol=1e-10)


def test_clustered_ratio(on_gpu):
    above, below, clusters = X[:60, 0], np.exp(Y[:60, 0]), np.arange(60) % 9
    ours = means_of((on_gpu(above), on_gpu(below)), "ratio", clusters=clusters, n_resamples=5)
    sums = (np.bincount(clusters, above), np.bincount(clusters, below))
    expected = means_of(sums, lambda a, b: a.sum() / b.sum(), paired=True, n_resamples=5)
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("data", [X[:, 0], RNG.random(50_000) < 0.3])
def test_little_data_or_few_values_stay_on_the_cpu(triton_device, data):
    result = surescore.bootstrap(torch.tensor(data, device=triton_device), rng=0)
    assert result.low.device.type == triton_device
    expected = surescore.bootstrap(data, rng=0).bootstrap_distribution
    np.testing.assert_array_equal(result.bootstrap_distribution.cpu(), expected)


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((X[:, :2], Y[:, :2]), "mean_difference", {"permutation_type": "samples"}),
        ((X[:70, :2], Y[:91, :2]), "mean_difference", {}),
        ((X[:128, 0], Y[:128, 0]), "mean_difference", {}),
        ((X[:600, 0], Y[:2, 0]), "mean_difference", {}),
        ((X[:9, 0], Y[:9, 0]), "mean_difference", {"strata": (np.arange(9) % 2,) * 2}),
        ((X[:30, :2], Y[:30, :2]), "spearman", {"permutation_type": "pairings"}),
    ],
)
def test_permutations_are_the_cpus(on_gpu, set_constant, data, statistic, options):
    set_constant("_BATCH_VALUES", 100)
    options = {"n_resamples": 9, "rng": SEED, **options}
    ours = surescore.permutation_test(tuple(map(on_gpu, data)), statistic, **options)
    expected = surescore.permutation_test(data, statistic, **options)
    np.testing.assert_allclose(ours.null_distribution.cpu(), expected.null_distribution)


@pytest.mark.parametrize(
    ("size", "options"),
    [(20, {}), (31, {"keep_distribution": False}), (20, {"permutation_type": "samples"})],
)
def test_max_t_is_the_cpus(on_gpu, monkeypatch, size, options):
    from surescore.resampling import _gpu

    data = X[:20, :3] + [0, 0.5, 2], Y[:size, :3]
    options = {"adjustment": "max-t", "n_resamples": 19, "rng": SEED, **options}
    expected = surescore.permutation_test(data, "t", **options)
    monkeypatch.setattr(_sums, "_LEAST_GPU_ROWS", 0)
    with mock.patch.object(_gpu, "subset_sums", wraps=_gpu.subset_sums) as kernel:
        ours = surescore.permutation_test(tuple(map(on_gpu, data)), "t", **options)
    assert kernel.called
    np.testing.assert_array_equal(ours.p_adjusted.cpu(), expected.p_adjusted)


@pytest.mark.parametrize(
    "options", [{}, {"weights": np.exp(Y[:40]), "baseline": 2}, {"clusters": np.arange(40) // 2}]
)
def test_all_pairs(on_gpu, set_constant, monkeypatch, options):
    monkeypatch.setattr("surescore.resampling._pairs.LEAST_UNITS_FOR_MAX_T", 0)
    set_constant("_MOST_SPANS", 4)
    scores = X[:40] + 0.2 * np.arange(6)
    options = {"n_resamples": 15, "rng": SEED, **options}
    ours, expected = (surescore.all_pairs(data, **options) for data in (on_gpu(scores), scores))
    for name in ("a", "b", "estimate", "standard_error", "low", "high", "p_value"):
        np.testing.assert_allclose(getattr(ours, name).cpu(), getattr(expected, name))
    if "weights" not in options and "clusters" not in options:
        drawn = means_of(scores, callable_mean, n_resamples=15)
        np.testing.assert_allclose(ours.model_distribution.cpu(), drawn)

    # Westfall and Young's step-down p-values, from the same resamples.
    units = 20 if "clusters" in options else 40
    weights = options.get("weights", np.ones_like(scores))
    moved = ours.model_distribution.cpu().numpy().T - scores.sum(0) / weights.sum(0)
    spread = expected.standard_error * np.sqrt(1 - 1 / units)
    t, p = np.abs(moved[:, expected.a] - moved[:, expected.b]) / spread, expected.p_value
    shares = np.array([(t[:, p >= one].max(1) >= stats.norm.isf(one / 2)).sum() for one in p])
    stepped = np.array([(shares[p <= one].max() + 1) / 16 for one in p])
    wanted = np.clip(stepped, p, surescore.adjust_p_values(p))
    np.testing.assert_allclose(ours.p_adjusted.cpu(), wanted)


def test_running_maxima_are_the_cpus(on_gpu, set_constant):
    from surescore._base.native import core
    from surescore.resampling import _gpu

    set_constant("_MOST_SPANS", 4)
    contrasts = (*np.triu_indices(6, 1), np.linspace(0.5, 1, 15), np.linspace(0, 3, 15))
    ours = _gpu.max_t(on_gpu(X[:150]), *map(on_gpu, contrasts))
    for found, expected in zip(ours, core.max_t(X[:150], *contrasts), strict=True):
        np.testing.assert_array_equal(found.cpu(), expected)
