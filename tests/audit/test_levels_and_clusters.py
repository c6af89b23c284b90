"""The arguments that audits share: the confidence level, and clusters."""

import numpy as np
import pytest
from scipy import stats

from surescore import InputError, audit

RNG = np.random.default_rng(0)
X, P = RNG.normal(size=200), RNG.random(200)
A, B = RNG.integers(2, size=(2, 200))
CLUSTERS = np.arange(200) // 8
ROLES = dict.fromkeys(["spec", "model", "judge"], ["lab"] * 200)
CALLS = {
    "agreement": lambda **k: audit.agreement(A, B, **k),
    "calibration": lambda **k: audit.calibration(A, P, **k),
    "corrected_score": lambda **k: audit.corrected_score(A, np.where(P < 0.5, B, np.nan), **k),
    "entropy": lambda **k: audit.entropy_calibration(CLUSTERS, np.arange(200) % 8, X, P, **k),
    "exchangeability": lambda **k: audit.exchangeability(
        list(map(str, P)), lambda texts: X[: len(texts)], shards=10, shuffles=9, **k
    ),
    "holdout_gap": lambda **k: audit.holdout_gap(X, P, **k),
    "judge_bias": lambda **k: audit.judge_bias(A, labels=B, **k),
    "min_k": lambda **k: audit.min_k(X[:, None], members=A, **k),
    "provenance": lambda **k: audit.provenance(X, P, n_resamples=99, **k),
    "reshuffling": lambda **k: audit.provenance_by_reshuffling(0.0, X, **k),
    "specification": lambda **k: audit.specification(A, CLUSTERS, **ROLES, **k),
    "validators": lambda **k: audit.validators({"one": A}, B, **k),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_level_sets_the_width_and_is_reported(name):
    usual, narrow = CALLS[name](), CALLS[name](confidence_level=0.8)
    ratio = (narrow.high - narrow.low) / (usual.high - usual.low)
    expected = stats.norm.ppf(0.9) / stats.norm.ppf(0.975)
    assert ratio == pytest.approx(
        expected, abs=0.15 if name in ("calibration", "exchangeability") else 0.07
    )
    assert (usual.confidence_level, narrow.confidence_level) == (0.95, 0.8)
    assert "80%;" in narrow.report().to_markdown()
    with pytest.raises(InputError, match="confidence_level"):
        CALLS[name](confidence_level=95)


def test_the_finding_follows_the_level():
    owner, copies = -1.0, -2 - P[:9]
    assert "too few" in audit.provenance_by_reshuffling(owner, copies).finding
    found = audit.provenance_by_reshuffling(owner, copies, confidence_level=0.9)
    assert "evidence of descent" in found.finding


@pytest.mark.parametrize("name", ["agreement", "specification"])
def test_a_jackknife_claims_no_resamples(name):
    found = CALLS[name](n_resamples=99, rng=3)
    assert (found.n_resamples, found.seed) == (0, None)


def related(rng):
    """Uniform values that are much alike within a cluster."""
    return stats.norm.cdf(0.9 * rng.normal(size=25)[CLUSTERS] + 0.19**0.5 * rng.normal(size=200))


def biased(rng, effect, clusters):
    labels = related(rng) < 0.5
    errs = related(rng) < np.where(labels, 0.25 - effect / 2, 0.25 + effect)
    return audit.judge_bias(labels ^ errs, labels=labels, clusters=clusters)


def leaked(rng, effect, clusters):
    old, new = related(rng) < 0.4 + effect, related(rng) < 0.4
    pair = None if clusters is None else (clusters, clusters)
    return audit.holdout_gap(old, new, clusters=pair, n_resamples=99)


def overconfident(rng, effect, clusters):
    stated = rng.uniform(0.6, 0.9, 200)
    correct = related(rng) < stated - effect
    return audit.calibration(correct, stated, clusters=clusters, n_resamples=99)


@pytest.mark.parametrize("run", [biased, leaked, overconfident])
def test_clusters_keep_false_findings_rare(run):
    def found(effect, clusters, count):
        rng = np.random.default_rng(1)
        return np.mean([run(rng, effect, clusters).p_value <= 0.05 for _ in range(count)])

    assert found(0, CLUSTERS, 100) <= 0.08 < found(0, None, 40)
    assert found(0.45, CLUSTERS, 10) >= 0.8
    with pytest.raises(InputError, match="two different labels"):
        run(RNG, 0, np.zeros(200))
