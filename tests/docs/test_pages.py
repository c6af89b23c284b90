"""Every code block in the manual runs, and every link within it leads somewhere.

A page's blocks run in order, in one folder that holds the files they name. Tiny random models
stand in for the hub's, in folders of the same names. Without those, a block must print the text
that follows it.
"""

import contextlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import surescore
from manual_files import MODELS
from surescore.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "kernels/README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]

# Ray and lm-eval's libraries leave files to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore:.*were cut off", "ignore:.*but shares no prefix"
)


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [
        token
        for token in parse(page)
        if token.type in ("fence", "code_block") and token.info != "text"
    ]


def outputs(page):
    """Map the line of each block to the text that the page shows for it."""
    if any(name in page.read_text(encoding="utf-8") for name in MODELS):
        return {}
    pairs = itertools.pairwise(parse(page))
    return {a.map[0]: b.content for a, b in pairs if a.info == "python" and b.info == "text"}


def anchors(page):
    tokens = parse(page)
    titles = [tokens[i + 1].content for i, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    parts = [part for token in parse(page) for part in token.children or ()]
    found = filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts))
    return [link.partition("#")[::2] for link in found if "://" not in link]


def name_of(page):
    return str(page.relative_to(ROOT))


def run_command(words):
    match words:
        case ["surescore", *arguments]:
            assert main(arguments) == 0, shlex.join(words)
        case ["python", *arguments]:
            offline = os.environ | {"HF_HUB_OFFLINE": "1"}
            subprocess.run([sys.executable, *arguments], env=offline, check=True)
        case ["make", target]:  # One of them is running this test, and test_demo.py has the other.
            subprocess.run(["make", "--dry-run", "-C", ROOT, target], check=True)
        case _:
            assert not words, f"no way to run {shlex.join(words)}"


def check_lm_eval_run():
    run = json.loads(next(Path("logs").glob("*/results*.json")).read_text())
    ours = surescore.score("openai-community/gpt2", "questions.jsonl")
    expected = surescore.compare(ours, metric="acc").benchmarks[0].models[0].estimate
    assert run["results"]["my_questions"]["acc,none"] == pytest.approx(expected)
    assert run["config"]["surescore"]["head"] == "fused"


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=name_of)
@pytest.mark.usefixtures("among_the_manuals_files")
def test_blocks_run(page, capsys):
    names, shown = {"__name__": "__main__"}, outputs(page)
    with contextlib.ExitStack() as stack:
        if page.name == "ray.md":
            stack.enter_context(surescore.RayCluster())  # Its blocks then share one instance.
        for block in blocks(page):
            assert block.info in ("python", "sh"), f"line {block.map[0] + 1} cannot be run"
            if block.info == "python":
                exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
            else:
                for line in block.content.replace("\\\n", "").splitlines():
                    run_command(shlex.split(line, comments=True))
            printed = capsys.readouterr().out
            assert printed.split() == shown.get(block.map[0], printed).split()
    if page.name == "from-lm-eval.md":
        check_lm_eval_run()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_links_lead_from_the_readme_to_every_page():
    reached = [PAGES[0]]
    for page in reached:
        targets = {(page.parent / path).resolve() for path, _ in links(page)}
        reached += targets.intersection(PAGES).difference(reached)
    assert set(PAGES).difference(reached) == set()
