import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simulated import awkward_names, leaderboard
from surescore import InputError, Metric, Results, compare, rank, sweep
from surescore.cli import main

# Each model passes the first so many of 200 items, so each pair's test is a plain binomial one.
PASSES = {"top": (150, 100), "close": (147, 102), "behind": (130, 99), "last": (60, 40)}
ROWS = pd.DataFrame(
    {"model": model, "benchmark": name, "item": item, "score": float(item < count)}
    for model, counts in PASSES.items()
    for name, count in zip(("maths", "code"), counts, strict=True)
    for item in range(200)
)


@pytest.mark.parametrize("baseline", [None, "last", "top"])
def test_bold_is_the_best_and_all_that_cannot_be_told_from_it(baseline):
    table = compare(Results(ROWS), baseline=baseline).table().to_pandas()
    assert stats.binomtest(0, 3).pvalue > 0.05 > 6 * stats.binomtest(0, 20).pvalue
    assert list(table.index) == list(PASSES)
    bold = table.xs("bold", axis=1, level=1)
    assert bold["maths"].tolist() == bold["mean"].tolist() == [True, True, False, False]
    assert bold["code"].tolist() == [True, True, True, False]
    wilson = stats.binomtest(150, 200).proportion_ci(method="wilson")
    assert table.loc["top", "maths"].tolist()[:3] == pytest.approx([0.75, *wilson])
    assert table.loc["last", ("mean", "estimate")] == pytest.approx(0.25)


def test_the_options_reach_every_format():
    names = {"top": "Ours & co", "code": "Code"}
    table = compare(Results(ROWS)).table(
        digits=1, percent=True, order=["last", "top"], names=names, label="tab:main"
    )
    assert table.to_markdown().splitlines()[2:6:3] == [
        "| model | maths | Code | mean |",
        r"| Ours \& co | **75.0** [68.6, 80.5] | **50.0** [43.1, 56.9] | **62.5** [56.6, 68.2] |",
    ]
    assert r"\interval{\textbf{75.0}}{68.6}{80.5}" in table.to_latex()
    assert r"\label{tab:main}" in table.to_latex()
    assert r"\label{other}" in table.to_latex(label="other")
    assert "Ours &amp; co</td><td><b>75.0</b>" in table.to_html()
    for text in (table.to_markdown(), table.to_latex(), table.to_html()):
        assert "Bold marks the best score" in text
        assert "all 4 models" in text


def test_a_loss_is_bold_when_low_and_is_never_a_percentage():
    losses = ROWS.query("benchmark == 'code'").assign(metric="loss", score=lambda x: 2 - x.score)
    rows = pd.concat([ROWS.query("benchmark == 'maths'").assign(metric="acc"), losses])
    table = compare(Results(rows, metrics={"loss": Metric(higher_is_better=False)})).table(
        percent=True
    )
    frame = table.to_pandas()
    assert list(frame.columns.unique(0)) == ["maths (acc, %)", "code (loss)"]
    assert frame.loc["last", "code (loss)"][["estimate", "bold"]].tolist() == [1.8, False]
    assert "Lower is better for code." in table.to_markdown()


@pytest.mark.parametrize(
    "options",
    [
        {"order": ["tpo"]},
        {"order": "top"},
        {"names": {"tpo": "x"}},
        {"digits": -1},
        {"percent": "no"},
        {"order": {"top", "last"}},
        {"names": {"top": None}},
        {"benchmarks": []},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        compare(Results(ROWS)).table(**options)


def test_the_command_writes_the_table_and_the_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("scores.csv", index=False)
    options = (
        "--percent --digits 1 --display-name top=Ours --label t --figures f --figure-format svg"
    )
    assert main(["compare", "scores.csv", "--table", "main.tex", *options.split()]) == 0
    table = compare(Results(ROWS)).table(digits=1, percent=True, names={"top": "Ours"})
    assert (tmp_path / "main.tex").read_text() == table.to_latex("t")
    assert (tmp_path / "f/maths-scores.svg").exists()
    assert main(["compare", "scores.csv", "--table", "main.docx"]) == 2
    assert "must end in .tex" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", ["10pt", "11pt", "12pt"])
def test_every_latex_table_fits_the_page(tmp_path, size):
    benchmarks = [
        "arc_easy",
        "CRUXEval-output",
        "W" * 30,
        "\u03c4\u00b2-bench \u2264 \u039b",
        *(f"task_{i}" for i in range(8)),
    ]
    names = [*awkward_names(199), "M" * 90]
    texts = [
        compare(leaderboard(names[-models:], benchmarks[:count]), n_resamples=99)
        .table(percent=percent)
        .to_latex()
        for models, count, percent in [
            (2, 1, 0),
            (3, 2, 1),
            (12, 3, 0),
            (12, 5, 1),
            (30, 12, 0),
            (200, 2, 0),
        ]
    ]
    results = leaderboard([*names[:15], names[-1]], benchmarks[:3], costs=True)
    texts += [
        study(results, n_resamples=50).report().to_latex() for study in (compare, rank, sweep)
    ]
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{size}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
        + "\n".join(texts)
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Overfull.*|Float too large.*", done.stdout)
    assert texts[5].count(r"\interval{") == 200 * 3


def test_a_sweep_finds_the_benchmarks_that_repeat_saturate_or_are_noise():
    rng = np.random.default_rng(0)
    skill, other = np.linspace(-2, 2, 16), rng.normal(size=16)
    abilities = {
        "main": skill,
        "copy": 0.6 * skill,
        "own": other,
        "easy": skill + 3,
        "noise": 0 * skill,
    }
    rows = pd.DataFrame(
        {"model": f"m{model}", "benchmark": name, "item": item, "score": float(ability > draw)}
        for name, each in abilities.items()
        for model, ability in enumerate(each)
        for item, draw in enumerate(rng.logistic(size=600))
    )
    found = sweep(Results(rows), n_resamples=200)
    assert {one.benchmark: one.advice for one in found.benchmarks} == {
        "main": "keep",
        "own": "keep",
        "copy": "repeats",
        "easy": "saturated",
        "noise": "noisy",
    }
    assert "much as main does" in found.report().to_text()
    assert "evenness" not in found.report().to_text()


def test_a_sweep_says_when_it_could_not_look_for_repeats():
    rows = ROWS.assign(model=ROWS.model + ROWS.benchmark)
    for one in sweep(Results(rows), n_resamples=50).benchmarks:
        assert one.advice == "keep"
        assert "too few models" in one.reason


def test_latex_makes_no_ligature_of_a_name():
    assert r"!\textasciigrave{}" in compare(Results(ROWS)).table(names={"top": "!`"}).to_latex()


def test_a_label_must_be_text():
    with pytest.raises(InputError, match="label must be text"):
        compare(Results(ROWS)).table().to_latex(label=3)


def test_without_a_mean_the_answer_names_the_tops_and_the_fullest_rows_lead():
    extra = ROWS.query("benchmark == 'code' and model == 'top'").assign(benchmark="z", model="lone")
    part = ROWS.query("not (model == 'top' and benchmark == 'code')")
    found = compare(Results(pd.concat([part, extra])), n_resamples=99)
    assert "from top on maths; close on code; lone on z." in found.report().to_text()
    assert list(found.table().to_pandas().index) == ["close", "behind", "last", "top", "lone"]


def test_a_tie_names_no_single_best():
    maths = ROWS.query("benchmark == 'maths'")
    rows = pd.concat([maths, maths.query("model == 'top'").assign(model="twin")])
    assert "top and twin share the best score" in compare(Results(rows)).report().to_text()


def test_the_caption_owns_up_to_unequal_variants():
    even = ROWS.assign(variant="plain")
    extra = even.query("model == 'top' and benchmark == 'code'").assign(variant="bad", score=0.0)
    assert "variants" not in compare(Results(even)).table().to_markdown()
    assert "On code, each score" in compare(Results(pd.concat([even, extra]))).table().to_markdown()


def test_figures_keep_apart_names_that_differ_only_in_the_middle():
    sizes = ["70m", "160m", "410m"]
    names = [f"EleutherAI/pythia-{size}-deduped-step143000" for size in sizes]
    report = compare(leaderboard(names, ["a", "b"]), n_resamples=99).report()
    ticks = report.figure("mean").axes[0].get_yticklabels()
    for labels in (ticks, report.figure("profiles").legends[0].texts):
        assert all(any(size in label.get_text() for label in labels) for size in sizes)


def test_a_heat_map_with_numbers_names_every_row_and_no_component_is_all():
    results = leaderboard(list("abcde"), [f"task{i}" for i in range(61)], n_items=20)
    axes = sweep(results, n_resamples=20).report().figure("loadings").axes[0]
    assert (len(axes.get_yticks()), len(axes.get_xticks())) == (61, 3)


def test_a_gain_says_whose_it_is_when_the_baseline_did_best():
    rows = Results(ROWS.rename(columns={"benchmark": "variant"}))
    for baseline, is_said in (("maths", True), ("code", False)):
        text = compare(rows, baseline_variant=baseline).report().to_markdown()
        assert ("the best other variant" in text) == is_said


def test_a_crowded_figure_gets_room():
    results = leaderboard(list("abcde"), [f"task{i}" for i in range(7)])
    assert 'class="plot wide"' in sweep(results, n_resamples=20).report().to_html()
    with pytest.raises(InputError, match="subset_size"):
        sweep(results, n_resamples=20).write_subset("unwritten.jsonl")
    many = leaderboard([f"m{i}" for i in range(60)], ["task"], costs=True)
    *_, lines, dots = compare(many).report().figure("task-cost").axes[0].collections
    assert dots.zorder < lines.zorder


def test_six_benchmarks_and_their_mean_stay_in_one_float():
    benchmarks = ["arc_easy", "piqa", "lambada_openai", "gsm8k", "mmlu", "hellaswag"]
    results = leaderboard(["meta-llama/Llama-3.1-8B", "gpt2"], benchmarks)
    text = compare(results, n_resamples=99).table(percent=True, digits=1).to_latex()
    assert text.count(r"\begin{table}") == 1
