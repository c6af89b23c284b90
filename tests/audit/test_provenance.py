import math
import runpy
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from surescore import InputError, SurescoreWarning, audit
from surescore._small_samples import log10_t_tail


def brute_force_overlap(table, texts, parts, longest, least):
    places, rows_each = defaultdict(list), len(table) // parts
    for number, row in enumerate(table.tolist()):
        for start in range(len(row)):
            for end in range(start + 1, min(start + longest, len(row)) + 1):
                places[tuple(row[start:end])].append(number // rows_each)
    counts = np.zeros(len(table) + 1, int)
    for text in texts:
        for start in range(len(text)):
            grams = (tuple(text[start : start + n]) for n in range(longest, least - 1, -1))
            np.add.at(
                counts, next((places[g] for g in grams if len(g) >= least and g in places), []), 1
            )
    return counts[:parts]


@pytest.mark.parametrize(
    ("spread", "longest", "least"), [(1, 8, 1), (20_000, 8, 3), (3_000_000, 12, 1), (1, 1, 1)]
)
def test_overlap_against_a_dictionary(tmp_path, spread, longest, least):
    rng = np.random.default_rng(0)
    table = rng.choice(4, (203, 21), p=[0.7, 0.2, 0.05, 0.05]) * spread
    texts = [(rng.choice(5, size) * spread).tolist() for size in (60, 1, 9)] + [
        table[5, 10:].tolist() + table[6].tolist()
    ]
    audit.NgramIndex.build(table, tmp_path / "index", max_length=longest)
    found = audit.NgramIndex(tmp_path / "index").overlap(texts, parts=10, min_length=least)
    np.testing.assert_array_equal(found, brute_force_overlap(table, texts, 10, longest, least))
    assert (tmp_path / "index").stat().st_size <= 70 + table.size * 8


def test_a_token_too_common_for_the_sorting_buffer(tmp_path):
    tokens = (np.random.default_rng(1).random(2_600_000) < 0.1).astype(np.uint8)
    text = [0, 0, 1, 0, 0, 0, 1, 0]
    index = audit.NgramIndex.build(tokens, tmp_path / "index")
    starts = np.flatnonzero(
        (np.lib.stride_tricks.sliding_window_view(tokens, 8) == text).all(axis=1)
    )
    np.testing.assert_array_equal(
        index.overlap(text, parts=4, min_length=8), np.bincount(starts // 650_000)
    )


def test_bad_transcripts_and_damaged_files(tmp_path):
    path = tmp_path / "index"
    audit.NgramIndex.build([1, 2, 3, 1], path)
    intact = path.read_bytes()
    for tokens, message in [
        ([], "from 1 to"),
        ([1.5], "integer"),
        ([-1], "token ids must be"),
        ([[1], [1, 2]], "equal length"),
    ]:
        with pytest.raises(InputError, match=message):
            audit.NgramIndex.build(tokens, path)
    assert path.read_bytes() == intact
    for content, message in [
        (b"text", "not an n-gram index"),
        (intact[:-1], "cut short"),
        (intact[:16] + b"\x09" + intact[17:], "version 9"),
        (intact[:-16] + b"\xff" * 16, "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            audit.NgramIndex(path).overlap([1, 2], parts=2)


def test_check_values(tmp_path):
    result = audit.provenance([1, 3, 2, 5, 4], [1, 2, 3, 4, 5])
    assert (result.estimate, result.p_value) == pytest.approx((0.8, 8 / 120))
    index = audit.NgramIndex.build([[0, 0, 0], [1, 0, 0], [1, 0, 1], [1, 1, 1]], tmp_path / "index")
    result = audit.provenance_by_partition(index, [1], parts=4)
    assert (result.estimate, result.p_value, 10**result.approximate_log10_p) == pytest.approx(
        (1, 1 / 24, 1 / 24)
    )
    result = audit.provenance_by_reshuffling(5, [1, 2, 3])
    assert result.p_value == 1 / 4
    assert dict(result.measures) == pytest.approx({"z": 3.674, "t": 2.598}, abs=1e-3)
    assert 10**result.approximate_log10_p == pytest.approx(0.0608, abs=1e-4)


def test_tails_beyond_floating_point():
    rho, freedom = 0.07789184431337588, 99_995  # Published for Pythia: 2.3378e-134, two-sided.
    assert 2 * 10 ** log10_t_tail(
        rho * math.sqrt(freedom / (1 - rho**2)), freedom
    ) == pytest.approx(2.3378298e-134, rel=1e-5, abs=0)
    assert log10_t_tail(36.5, 10**5) == pytest.approx(math.log10(stats.t.sf(36.5, 10**5)), abs=1e-3)
    result = audit.provenance(
        np.arange(5000) + np.random.default_rng(0).normal(size=5000) * 2000,
        np.arange(5000),
        n_resamples=99,
    )
    assert result.approximate_log10_p < -400
    assert f"e{math.floor(result.approximate_log10_p)}" in repr(result)


def queries(seed, signal, reference=True):
    rng = np.random.default_rng(seed)
    order, difficulty = rng.permutation(200), 5 * rng.normal(size=200)
    scores = difficulty + rng.normal(size=200) + signal * order / 200
    return audit.provenance(
        scores, order, reference=difficulty if reference else None, n_resamples=199, rng=seed
    )


def test_size_and_power_of_the_query_test():
    assert stats.kstest([queries(seed, 0).p_value for seed in range(200)], "uniform").pvalue > 0.01
    with_reference, without = (
        [queries(seed, 1, flag).p_value <= 0.05 for seed in range(30)] for flag in (True, False)
    )
    assert np.mean(with_reference) > 0.9 > 0.5 > np.mean(without)


def test_the_order_of_the_rows_changes_nothing():
    rng = np.random.default_rng(0)
    scores, steps, rows = rng.normal(size=99), np.arange(99) // 3, rng.permutation(99)
    assert (
        audit.provenance(scores, steps).to_dict()
        == audit.provenance(scores[rows], steps[rows]).to_dict()
    )


def test_size_and_power_of_the_partition_test(tmp_path):
    rng = np.random.default_rng(2)
    table = rng.integers(30, size=(2000, 20))
    index = audit.NgramIndex.build(table, tmp_path / "index")

    def p_value(recency):
        weights = np.exp(recency * np.linspace(0, 1, 2000))
        texts = table[rng.choice(2000, 60, p=weights / weights.sum()), :10]
        return audit.provenance_by_partition(
            index, texts, parts=50, min_length=5, n_resamples=199
        ).p_value

    assert 0.01 < np.mean([p_value(0) <= 0.05 for _ in range(200)]) < 0.09
    assert np.mean([p_value(3) <= 0.05 for _ in range(20)]) > 0.9


def test_size_and_power_of_the_reshuffling_test():
    recency = np.linspace(0, 1, 100) ** 2

    def run(seed, trace):
        own_order = np.random.default_rng(seed).permutation(100)
        affinity = np.random.default_rng([seed, 1]).normal(size=100)
        affinity[own_order] += trace * recency

        def retrain(order):
            return affinity[order] @ recency

        return audit.provenance_by_reshuffling(
            retrain(own_order), retrain, n_examples=100, n_copies=19, rng=seed
        )

    null = [run(seed, 0) for seed in range(400)]
    assert 0.02 < np.mean([result.p_value <= 0.05 for result in null]) < 0.08
    assert 0.02 < np.mean([10**result.approximate_log10_p <= 0.05 for result in null]) < 0.08
    assert {run(seed, 3).p_value for seed in range(20)} == {1 / 20}


def test_an_unshuffled_transcript_is_noticed(tmp_path):
    rng, order = np.random.default_rng(3), np.arange(600)
    curriculum = order / 200 + rng.normal(size=600)
    with pytest.warns(SurescoreWarning, match="void: the reference"):
        audit.provenance(curriculum + rng.normal(size=600), order, reference=curriculum)
    with pytest.warns(SurescoreWarning, match="void: examples that are neighbours"):
        audit.provenance(np.repeat(rng.normal(size=60), 10) + rng.normal(size=600), order)
    by_source = rng.integers(20, size=(1280, 30)) + 10 * (np.arange(1280) // 160)[:, None]
    with pytest.warns(SurescoreWarning, match="void: neighbouring stretches"):
        audit.provenance_by_partition(
            audit.NgramIndex.build(by_source, tmp_path / "a"), by_source[0], parts=20
        )
    with warnings.catch_warnings(action="error"):
        shuffled = audit.NgramIndex.build(rng.permutation(by_source), tmp_path / "b")
        assert not audit.provenance_by_partition(shuffled, by_source[0], parts=20).warnings


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([1, 2, 3], "at least 4"),
        ([1, 2, np.nan, 4], "1 missing"),
        ([1, 1, 1, 1], "must both vary"),
        ([1, 2, 3, 4, 5], "order needs an entry"),
    ],
)
def test_bad_queries(scores, message):
    with pytest.raises(InputError, match=message):
        audit.provenance(scores, [1, 2, 3, 4])


def test_the_example_finds_a_real_descendant_and_no_false_ones():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "provenance.py"))
    found, unrelated = example["investigate"](n_shuffles=60)
    assert found.approximate_log10_p < -6
    assert stats.kstest(unrelated, "uniform").pvalue > 0.01


def test_losses_in_place_of_log_likelihoods_get_a_warning():
    losses = np.array([3.0, 2.5, 2.7, 2.0, 1.5])
    assert "negate" in audit.provenance(losses, range(5)).warnings[0]
    assert "negate" in audit.provenance_by_reshuffling(1.0, losses).warnings[0]
    assert not audit.provenance(-losses, range(5)).warnings
