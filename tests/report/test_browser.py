"""The pages, in a real browser."""

import json
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

from simulated import awkward_names, battles_of, leaderboard
from surescore import compare, rank, sweep

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def probe(folder, frames, function):
    """Run a function of a document in each frame, which is a page and the frame's attributes."""
    html = '<meta charset="utf-8">'
    for number, (page, attributes) in enumerate(frames):
        (folder / f"{number}.html").write_text(page, "utf-8")
        html += f'<iframe src="{number}.html" height="800" {attributes}></iframe>'
    html += f"""<script>onload = () => {{ document.body.textContent = JSON.stringify(
      [...document.querySelectorAll("iframe")].map(x => x.contentDocument).map({function})
    )}}</script>"""
    (folder / "probe.html").write_text(html)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += ["--disable-background-networking", "--allow-file-access-from-files"]
    command += [f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    return json.loads(unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))


def test_the_first_screen_has_the_answer_and_nothing_overflows(tmp_path):
    frames, expected = [], []
    for count in (2, 40, 200):
        names = awkward_names(count)
        page = compare(leaderboard(names, ["maths", "code"]), n_resamples=99).report().to_html()
        frames += [(page, f'width="{width}"') for width in (360, 1280)]
        expected += [(names, 360), (names, 1280)]
    pages = probe(
        tmp_path,
        frames,
        """page => {
          const box = name => page.querySelector(name).getBoundingClientRect();
          const found = {
            bottom: Math.max(box("figure.table").bottom, box("figure.plot").bottom),
            height: page.documentElement.scrollHeight,
            foreign: page.querySelectorAll("script, [src], [href]").length,
            labels: [...page.querySelector(".labels").children].map(x => x.textContent),
            dots: [...page.querySelector(".intervals").querySelectorAll("circle")]
              .filter(x => x.getBoundingClientRect().x > box(".labels").right).length,
          };
          page.querySelectorAll("details").forEach(x => x.open = true);
          return {...found, width: page.documentElement.scrollWidth};
        }""",
    )
    for page, (names, width) in zip(pages, expected, strict=True):
        assert page["width"] <= width
        assert page["height"] < 2400
        assert width == 360 or page["bottom"] < 800
        assert (page["foreign"], page["dots"]) == (1, len(names))
        assert sorted(page["labels"]) == sorted(names)


def test_a_reader_sorts_filters_and_sees_where_two_models_differ(tmp_path):
    results = leaderboard(awkward_names(14), ["maths"])
    result = compare(results)
    page = result.report().to_html()
    live, still = probe(
        tmp_path,
        [(page, ""), (page, 'sandbox="allow-same-origin"')],
        """page => {
          const firsts = x => [...x.tBodies[0].rows].filter(x => !x.hidden)
            .map(x => x.cells[0].textContent);
          const table = page.querySelector("table");
          const items = page.querySelector("[data-scores] table");
          const found = {first: firsts(items)}, filter = page.querySelector("input");
          if (!filter) return found;
          table.rows[0].cells[1].click();
          table.rows[0].cells[1].click();
          found.rising = firsts(table);
          filter.value = "SCRIPT";
          filter.dispatchEvent(new Event("input"));
          found.filtered = firsts(table);
          const picker = page.querySelectorAll("select")[1];
          picker.selectedIndex = [...picker.options].findIndex(x => x.text.startsWith("<"));
          picker.dispatchEvent(new Event("change"));
          return {...found, picked: firsts(items), scripts: page.scripts.length};
        }""",
    )
    scores = results.to_pandas().pivot_table("score", "item", "model")
    best, second = (row.model for row in result.benchmarks[0].models[:2])
    awkward = awkward_names(1)[0]
    assert list(still) == ["first"]
    assert set(still["first"]) == set(scores.index[scores[best] != scores[second]])
    assert set(live["picked"]) == set(scores.index[scores[best] != scores[awkward]])
    assert scores.mean()[live["rising"]].tolist() == sorted(scores.mean())
    assert (live["filtered"], live["scripts"]) == ([awkward], 1)


def test_a_sweeps_tables_do_not_scroll_sideways_on_a_laptop(tmp_path):
    names = ["lambada_openai", "arc_challenge", "mmlu_formal_logic"]
    found = sweep(leaderboard(list("abcdefghijklmnop"), names, n_items=300), n_resamples=20)
    (overflows,) = probe(
        tmp_path,
        [(found.report().to_html(), 'width="1100"')],
        """page => {
          page.querySelectorAll("details").forEach(x => x.open = true);
          return [...page.querySelectorAll(".scroll")].map(x => x.scrollWidth - x.clientWidth);
        }""",
    )
    assert set(overflows) == {0}


def test_on_a_phone_no_number_is_cut_and_no_two_names_look_alike(tmp_path):
    names = [f"some-lab/a-long-name-{size}b-instruct-preview-2024-07-18" for size in range(30)]
    wide = compare(leaderboard(names, list("abcdefgh")), baseline=names[0], n_resamples=20)
    ranking = rank(battles_of(np.random.default_rng(0), np.arange(30) / 9, 900), n_resamples=20)
    pages = probe(
        tmp_path,
        [(one.report().to_html(), 'width="390"') for one in (wide, ranking)],
        """page => {
          page.querySelectorAll("details").forEach(x => x.open = true);
          const plot = page.querySelector(".intervals"), box = plot.parentNode;
          box.scrollTop = 150;
          const shown = x => x.querySelector("span")?.dataset.brief ?? x.textContent;
          const labels = [...plot.querySelector(".labels").children];
          return {
            cut: [...page.querySelectorAll("table")].map(x => x.parentNode)
              .filter(x => x.scrollWidth > x.clientWidth).length
              + labels.filter(x => x.scrollWidth > x.clientWidth + 1).length,
            names: new Set(labels.map(shown)).size,
            axis: plot.querySelector(".axis").getBoundingClientRect().top
              - box.getBoundingClientRect().top,
          };
        }""",
    )
    assert pages == [{"cut": 0, "names": 30, "axis": 0}] * 2


def test_the_filter_finds_any_pair_by_name_and_says_when_there_is_none(tmp_path):
    found = compare(leaderboard([f"gpt-{i}x" for i in range(30)], ["maths"]))
    last = found.benchmarks[0].pairs[-1]
    (page,) = probe(
        tmp_path,
        [(found.report().to_html(), "")],
        """page => {
          const table = page.querySelector("[data-rest]"), fold = table.closest("details");
          const search = text => {
            fold.querySelector("input").value = text;
            fold.querySelector("input").oninput();
            return [...table.tBodies[0].rows].filter(x => !x.hidden)
              .map(x => x.cells[1].textContent);
          };
          const items = page.querySelector("[data-scores]");
          items.querySelector("th").click();
          items.querySelector("select").onchange();
          return [search("PAIR"), search("0."), fold.querySelector(".found").textContent,
            items.querySelectorAll("[aria-sort]").length];
        }""".replace("PAIR", f"{last.a} {last.b}"),
    )
    assert page == [[last.b], [], "No row has \u201c0.\u201d in its names.", 0]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_a_printed_page_has_the_last_columns(tmp_path):
    found = compare(leaderboard(["a", "b"], [f"benchmark_{i}" for i in range(14)]), n_resamples=20)
    (tmp_path / "page.html").write_text(found.report().to_html(), "utf-8")
    command = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    command += [
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--print-to-pdf={tmp_path / 'page.pdf'}",
    ]
    subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, timeout=180, check=True
    )
    command = ["pdftotext", "-l", "1", str(tmp_path / "page.pdf"), "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert {"benchmark_13", "mean"} <= set(text.split("Bold marks")[0].split())
