import csv
import io
import json
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from markdown_it import MarkdownIt

from surescore import Results, compare, power, sweep

NAMES = ["<script>alert(1)</script>", "=cmd()", "[red]", "a_b%", r"$\x{$|*y*"]


def comparison(names):
    """Two benchmarks, with costs."""
    rng = np.random.default_rng(0)
    model, benchmark, item = np.indices((len(names), 2, 80)).reshape(3, -1)
    skill = rng.uniform(0.2, 0.9, len(names))
    columns = {"model": np.array(names)[model], "benchmark": benchmark, "item": item}
    columns["score"] = rng.random(len(item)) < skill[model]
    columns["cost"] = np.exp(5 * skill + rng.normal(size=len(names)))[model]
    return compare(Results(columns))


@pytest.fixture(scope="module")
def report():
    return comparison(NAMES).report()


def test_names_stay_text_in_a_terminal_and_a_page(report):
    for name in NAMES:
        assert name in report.to_text()
        assert name in unescape(report.to_html())
    assert "<script" not in report.to_html()


def test_names_stay_text_in_markdown(report):
    page = MarkdownIt("commonmark").enable("table").render(report.to_markdown())
    assert set(NAMES) <= set(map(unescape, re.findall(r"<td[^>]*>([^<]*)</td>", page)))


def test_names_stay_text_in_latex(report):
    for escaped in (r"a\_b\%", "{[}red{]}", r"\textless{}script", r"\$\textbackslash{}x\{\$"):
        assert escaped in report.to_latex()


def test_csv_keeps_every_digit_and_runs_no_formula():
    result = comparison(NAMES)
    rows = list(csv.DictReader(io.StringIO(result.report().to_csv())))
    assert {row["model"] for row in rows} == {*NAMES, "'=cmd()"} - {"=cmd()"}
    first = next(row for row in rows if row["table"].startswith("Scores, with"))
    assert float(first["score low"]) == result.benchmarks[0].models[0].low


def test_figures_are_drawn(report):
    figures = report.figures()[:5]
    assert {label.get_text() for label in figures[0].axes[0].get_yticklabels()} > {"a_b%"}
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=20)


def test_results_show_in_notebooks():
    assert "969 items" in power(item_variance=1 / 9, difference=0.03)._repr_html_()


@pytest.mark.parametrize("scores", [[5.0], [5.0, 7.0], [0.0, 0.0]])
def test_unbounded_and_constant_scores_still_draw(scores):
    rows = {"model": list("ab")[: len(scores)], "item": [1] * len(scores), "score": scores}
    page = compare(Results(rows | {"cost": scores})).report().to_html()
    assert not re.search(r'"[^"<>]*(nan|inf)%?"', page)


PROBE = """<script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, clientWidth: width}) => ({
    overflow: page.documentElement.scrollWidth - width,
    foreign: page.querySelectorAll("script, [src], [href]").length,
    labels: [...page.querySelector(".labels").children].map(label => label.textContent),
    dots: [...page.querySelector(".intervals").querySelectorAll("circle")]
      .map(dot => dot.getBoundingClientRect().x).filter(x => x > 0 && x < width).length,
  })))}</script>"""


def probe(folder, html):
    (folder / "probe.html").write_text(html)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += ["--disable-background-networking", "--allow-file-access-from-files"]
    command += [f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_fits_wide_and_narrow_screens(tmp_path):
    frames, expected = [], []
    for n_models in (2, 30, 200):
        names = [*NAMES, *(f"an-organisation/a-long-model-name-{i}" for i in range(200))][:n_models]
        (tmp_path / f"{n_models}.html").write_text(comparison(names).report().to_html(), "utf-8")
        frames += [
            f'<iframe src="{n_models}.html" width="{width}"></iframe>' for width in (360, 1280)
        ]
        expected += [names] * 2
    pages = probe(tmp_path, "".join(frames) + PROBE)
    for page, names in zip(pages, expected, strict=True):
        assert page["overflow"] <= 0
        assert (page["foreign"], page["dots"]) == (0, len(names))
        assert sorted(page["labels"]) == sorted(names)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_sweeps_tables_do_not_scroll_sideways_on_a_laptop(tmp_path):
    model, benchmark, item = np.indices((16, 3, 300)).reshape(3, -1)
    names = np.array(["lambada_openai", "arc_challenge", "mmlu_formal_logic"])
    passed = np.random.default_rng(0).logistic(size=len(item)) < model / 5 - 2
    columns = {"model": model, "benchmark": names[benchmark], "item": item, "group": item % 3}
    page = sweep(Results(columns | {"score": passed * 1.0}), n_resamples=20).report().to_html()
    (tmp_path / "sweep.html").write_text(page, "utf-8")
    script = """<script>onload = () => { document.body.textContent = JSON.stringify(
      [...frames[0].document.querySelectorAll(".scroll")].map(x => x.scrollWidth - x.clientWidth)
    )}</script>"""
    overflows = probe(tmp_path, '<iframe src="sweep.html" width="1100"></iframe>' + script)
    assert set(overflows) == {0}
