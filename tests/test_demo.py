"""The demo, on a machine that cannot download models, and the README's table."""

import json
import os
import runpy
import socket
import subprocess
import sys

import pytest

import surescore
from tiny_models import QUESTIONS, save_tiny_model


@pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")
def test_the_readmes_example_makes_its_table_and_page(tmp_path, pytestconfig, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(pytestconfig.rootpath / "examples" / "paper.py")
    for seed, name in enumerate(example["MODELS"].values()):
        save_tiny_model(name, seed=seed)
    for name, items in (("quiz", QUESTIONS), ("more", QUESTIONS[::-1])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, items)))
    example["main"](["quiz.jsonl", "more.jsonl"])
    table = (tmp_path / "demo-output/main.md").read_text()
    readme = (pytestconfig.rootpath / "README.md").read_text(encoding="utf-8")
    assert all(f"| {name} |" in text for name in example["MODELS"] for text in (table, readme))
    assert "quiz" in (tmp_path / "demo-output/sweep.html").read_text()


def test_it_falls_back_to_tiny_models_and_saves_what_it_prints(tmp_path, pytestconfig):
    with socket.socket() as closed:  # Bound, but not listening: connections are refused.
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
        }
        run = subprocess.run(
            [sys.executable, pytestconfig.rootpath / "examples" / "demo.py"],
            cwd=tmp_path,
            env=os.environ | hub | {"HF_HUB_CACHE": str(tmp_path), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stderr
    assert "Could not download" in run.stderr
    (found,) = surescore.compare(
        surescore.read(tmp_path / "demo-output/results.parquet")
    ).benchmarks
    assert found.n_clusters < found.n_items
    assert found.pairs[0].high < 0
    assert "tiny-6-bytes is better" in run.stdout
    assert "tiny-6-bytes" in (tmp_path / "demo-output/report.html").read_text(encoding="utf-8")
    for row in (*found.models, *found.pairs):
        assert f"{row.estimate:.4f}" in run.stdout
