"""Time on a GPU is scarce, so one failure must not cost the other results."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: import_module(f"benchmarks.{name}")


def test_a_step_that_crashes_or_hangs_leaves_the_next_to_run(benchmarks, tmp_path):
    check = benchmarks("gpu_check").Check(tmp_path, tmp_path, rehearse=True)
    check.step("crash", [sys.executable, "-c", "import os; print(6 * 7); os._exit(9)"])
    check.step("hang", [sys.executable, "-c", "import time; time.sleep(600)"], seconds=0.2)
    check.step("last", [sys.executable, "-c", "pass"])
    outcomes = [
        line.partition(" (")[0] for line in (tmp_path / "steps.txt").read_text().splitlines()
    ]
    assert outcomes == ["crash: FAILED", "hang: OUT OF TIME", "last: ok"]
    assert check.failed == ["crash", "hang"]
    assert "\n42\n" in (tmp_path / "log.txt").read_text()


def test_a_peer_that_fails_is_named_in_the_report(benchmarks, tmp_path):
    harness, gpu_row = benchmarks("harness"), benchmarks("gpu_row")
    peers = [harness.Peer("broken", lambda: 1 / 0), harness.Peer("sound", dict)]
    for work in ("first", "second", "first"):
        row = harness.Row(work, list, peers, repeats=1, seconds=1e-12)
        gpu_row.save(gpu_row.measure_with_working_peers(row), "GPU", tmp_path)
    rows = json.loads((tmp_path / "gpu.json").read_text())["rows"]
    assert [(row["work"], [peer["name"] for peer in row["peers"]]) for row in rows] == [
        ("first", ["sound"]),
        ("second", ["sound"]),
    ]
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "broken failed (ZeroDivisionError" in report
    assert "misses under" in report


def test_every_row_is_in_one_part(benchmarks):
    check = benchmarks("gpu_check")
    listed = [row for part in check.PARTS for row in check.ROWS.get(part, ())]
    assert sorted(listed) == sorted(benchmarks("gpu").ROWS)


def test_a_head_does_no_needless_work_and_keeps_its_budget(benchmarks):
    pytest.importorskip("triton")
    counts = benchmarks("gpu_counts")
    for case in (
        counts.on_head("linear_cross_entropy", "trained", budget=64 << 20, live_share=1 / 4),
        counts.on_head("linear_logprobs", "trained", budget=8 << 20),
    ):
        assert max(counts.ratios(case).values()) <= counts.MOST, case
