import runpy
from pathlib import Path

import pytest

study = runpy.run_path(Path(__file__).with_name("simulations.py"))


@pytest.mark.parametrize("kind", [0.02, 0.5, 0.95, "normal", "exponential"])
@pytest.mark.parametrize(("n", "clustered"), [(15, False), (30, False), (8, True)])
def test_intervals_cover_and_tests_hold_their_level(kind, n, clustered):
    figures = study["measure"](kind, n, clustered, n_batches=20)
    assert figures["score"] >= 0.93
    assert figures["difference"] >= 0.93
    assert figures["false"] <= 0.055


@pytest.mark.parametrize(
    ("draw", "kind"),
    [("draw_seeds", 0.1), ("draw_documents", "bits per byte"), ("draw_documents", "perplexity")],
)
def test_seeds_and_ratios_cover(draw, kind):
    figures = study["measure_design"](study[draw], kind, 100, n_batches=12)
    assert min(figures["score"], figures["difference"]) >= 0.93
    assert figures["false"] <= 0.055


@pytest.mark.parametrize("name", [name for name in study["SKEWED"] if "no bounds" not in name])
def test_rare_extreme_scores_are_allowed_for(name):
    figures = study["measure_design"](study["draw_skewed"], *study["SKEWED"][name], n_batches=12)
    assert min(figures["score"], figures["difference"]) >= 0.93
    assert figures["false"] <= 0.06


def test_bounds_barely_widen_ordinary_data():
    bounded, plain = (
        study["measure_design"](study["draw_skewed"], *one, n_batches=2)["width"]
        for one in list(study["SKEWED"].values())[-2:]
    )
    assert plain <= bounded <= 1.1 * plain


def test_one_seed_borrows_the_variation_between_seeds():
    figures = study["measure_design"](study["draw_lone_seed"], 0.05, 500, n_batches=10)
    assert figures["false"] <= 0.06
