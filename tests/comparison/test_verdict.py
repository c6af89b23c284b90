"""The verdict, and that sentences, JSON and exit statuses all follow it."""

import json

import numpy as np
import pytest

from surescore import InputError, Metric, Results, compare, read
from surescore.cli import main

RNG = np.random.default_rng(0)
GATE = ("--baseline", "old", "--margin", "0.01", "--gate")


def changed(n, lost, gained):
    old = np.arange(n) < n // 2
    new = old.copy()
    new[:lost], new[n - gained :] = False, True
    return {"old": old, "new": new}


def table(benchmark, scores, metric="acc", **columns):
    rows = [(model, item, 1.0 * x) for model in scores for item, x in enumerate(scores[model])]
    model, item, score = zip(*rows, strict=True)
    own = {"model": model, "item": [f"{benchmark}{i}" for i in item], "score": score}
    kind = Metric(higher_is_better=metric.startswith("acc"))
    own |= {"benchmark": [benchmark] * len(rows), **columns}
    return Results(own, metrics={metric: kind})


def suite(**benchmarks):
    return Results.concat(table(*one) for one in benchmarks.items())


@pytest.fixture
def run(tmp_path, capsys):
    def command(results, *words):
        results.write(tmp_path / "r.parquet")
        return main(["compare", str(tmp_path / "r.parquet"), *words]), capsys.readouterr().out

    return command


MIXED = suite(maths=changed(400, 5, 90), code=changed(400, 8, 9), safety=changed(400, 60, 5))
LOSSES = 2 + RNG.gamma(9, 0.1, 50)
UNITS = Results.concat(
    [
        table("wiki", {"old": LOSSES, "new": 0.9 * LOSSES}, "bits_per_byte"),
        table("books", {"old": LOSSES, "new": 0.8 * LOSSES}, "nll"),
        table("arc", changed(400, 200, 0)),
        table("arc", changed(400, 0, 0), "acc_norm"),
        table("wiki", {"new": LOSSES}, "kl"),
    ]
)


def test_a_regression_comes_first_in_every_format(run):
    assert compare(MIXED, baseline="old").overall.pairs[0].low > 0
    status, text = run(MIXED, *GATE)
    assert (status, text.startswith("new is worse than old on safety (-0.138")) == (3, True)
    verdict = json.loads(run(MIXED, *GATE, "--json")[1])["verdict"]
    assert (verdict["status"], verdict["failed"]) == ("worse", [["new", "safety"]])
    shown = run(MIXED, *GATE, "--markdown", "-")[1].split("<details>")[0].splitlines()
    assert len(shown) < 20
    assert any(row.startswith("| code | 0.500 | 0.502 |") and "undecided" in row for row in shown)
    assert "But new is clearly behind on safety." in run(MIXED)[1].splitlines()[0]


def test_a_small_loss_everywhere_fails_on_the_mean():
    results = suite(**{f"b{i}": changed(200, 26, 20) for i in range(30)})
    found = compare(results, baseline="old", margin=0.01, n_resamples=20)
    assert found.verdict.failed == (("new", None),)
    assert found.regressions() == [(None, found.overall.pairs[0])]


def test_the_benchmarks_are_one_family():
    alone = suite(a=changed(400, 20, 7))
    among = Results.concat([alone, suite(**{f"b{i}": changed(400, 9, 11) for i in range(9)})])
    statuses = [compare(x, baseline="old", n_resamples=20).verdict.status for x in (alone, among)]
    assert statuses == ["worse", "undecided"]


def test_the_items_that_it_asks_for_do_decide():
    (check,) = compare(suite(a=changed(400, 8, 9)), baseline="old", margin=0.01).verdict.checks
    assert (check.status, check.possible_loss) == ("undecided", -check.low)
    times = -(-check.items_needed // 400)
    more = suite(a=changed(400 * times, 8 * times, 9 * times))
    assert 1 < times < 6
    assert compare(more, baseline="old", margin=0.01).verdict.status == "no worse"


@pytest.mark.parametrize(
    "results",
    [
        table("a", {"old": [1.4], "new": [4.7]}, "nll"),
        table("a", {"old": [1.4, 1.5, 1.3], "new": [4.7, 4.6, 5.0]}, "nll"),
        table("a", changed(400, 0, 0), item_hash=["x"] * 400 + ["y"] * 400),
        table("a", {"old": [1, 0] * 200, "new": [1, 0] * 400}),
    ],
)
def test_what_cannot_be_judged_never_passes(results, run):
    status, text = run(results, *GATE)
    assert (status, text.startswith("Undecided: new cannot be judged on a: ")) == (2, True)
    assert compare(results, baseline="old").verdict.unjudged == (("new", "a"),)


def test_each_candidate_is_named_the_worst_first(run):
    scores = changed(400, 5, 60) | {"third": changed(400, 50, 2)["new"]}
    first = run(suite(a=scores), *GATE)[1].splitlines()[0]
    assert first.startswith("third is worse than old")
    assert "new is better than old" in first


def test_unlike_units_are_ranked_and_never_averaged(run):
    found = compare(UNITS)
    assert found.overall is None
    assert [one.estimate for one in found.ranks] == pytest.approx([4 / 3, 5 / 3])
    first = run(UNITS)[1].splitlines()[0]
    assert "by ranks" in first
    assert "clearly behind on arc" in first


def test_margins_and_metrics_for_each_benchmark(run):
    assert run(MIXED, *GATE, "--margin", "safety=0.3")[0] == 0
    assert run(UNITS, *GATE)[0] == 3
    assert run(UNITS, *GATE, "--metric", "arc=acc_norm")[0] == 0
    both = Results.concat([UNITS, suite(safety=changed(400, 60, 5))])
    found = compare(both, baseline="old", metric="acc_norm")
    assert found.verdict.failed[0] == ("new", "safety")
    assert [one.metric for one in found.benchmarks] == ["bits_per_byte", "nll", "acc_norm", "acc"]


@pytest.mark.parametrize(("limit", "status"), [(2, "worse"), (2.95, "undecided"), (4, "no worse")])
def test_a_limit_needs_no_baseline(limit, status, run):
    results = table("wiki", {"new": LOSSES - LOSSES.mean() + 2.9}, "kl")
    assert compare(results, limits={"kl": limit}).verdict.status == status
    assert run(results, "--limit", f"wiki={limit}", "--gate")[0] == 3 * (status == "worse")


def test_a_limit_reaches_a_metric_that_is_not_the_first():
    found = compare(UNITS, baseline="old", metric={"arc": "acc_norm"}, limits={"kl": 1})
    assert found.verdict.failed == (("new", "wiki"),)
    assert compare(UNITS, limits={"kl": 9}).verdict.unjudged == (("old", "wiki"),)


def test_renamed_models_meet(run):
    a, b = changed(400, 60, 5), changed(400, 0, 0)
    results = suite(a=a, b={"old": b["old"], "pretrained=new": b["new"]})
    assert compare(results, baseline="old").verdict.unjudged
    found = json.loads(run(results, *GATE, "--rename", "pretrained=new=new", "--json")[1])
    assert found["verdict"]["unjudged"] == []
    with pytest.raises(InputError, match="'x', which is not among"):
        read(results, rename={"x": "y"})


@pytest.mark.parametrize(
    "options",
    [{"margin": {"x": 1}}, {"limits": {"x": 1}}, {"metric": {"x": "acc"}}],
)
def test_a_name_that_matches_nothing_is_refused(options):
    with pytest.raises(InputError, match="'x', which is not among"):
        compare(MIXED, baseline="old", **options)


@pytest.mark.parametrize("again", [("--margin", "0.5"), ("--baseline", "new")])
def test_a_repeated_flag_is_refused(again, run, capsys):
    with pytest.raises(SystemExit):
        run(MIXED, *GATE, *again)
    assert "given twice" in capsys.readouterr().err


def test_names_percent_and_order_reach_the_page_and_the_figures():
    found = compare(MIXED, baseline="old")
    report = found.report(percent=True, order=["old", "new"], names={"new": "Ours", "code": "Code"})
    assert "Ours is worse than old on safety (-13.8 [" in report.to_html()
    (axes,) = report.figure("code-scores").axes
    assert [one.get_text() for one in axes.get_yticklabels()] == ["old", "Ours"]
    assert 40 < axes.get_xlim()[0] < 50
