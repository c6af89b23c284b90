"""Scale-out on a real Ray instance, which the tests start on loopback."""

import contextlib
import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import surescore
from simulated import battles_of, suite
from surescore.cli import main
from surescore.integrations._ray import _scoring

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")

# Ray leaves the log files and handles of the processes that it starts to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def processes():
    """Start the one instance, and see that nothing of it outlives the tests."""
    before = set(psutil.Process().children(recursive=True))

    def started():
        return set(psutil.Process().children(recursive=True)) - before

    with surescore.RayCluster():
        yield started
        running = started()
    assert not [p for p in psutil.wait_procs(running, timeout=10)[1] if p.status() != "zombie"]


@pytest.fixture
def cluster(processes, tmp_path):
    with surescore.RayCluster(store=tmp_path / "cells") as opened:
        yield opened


def test_the_instance_is_on_loopback_with_no_reporting_process(processes):
    for process in processes():
        try:
            command, links = " ".join(process.cmdline()), process.net_connections()
        except psutil.NoSuchProcess:
            continue
        assert "dashboard.py" not in command  # It holds the metadata probes.
        for end in [end for link in links for end in (link.laddr, link.raddr) if end]:
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, command
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


def test_a_sweep_is_bit_identical_and_a_rerun_does_only_what_is_missing(cluster, tmp_path):
    local = surescore.sweep(suite()).to_dict()
    assert surescore.sweep(suite(), workers=cluster).to_dict() == local
    assert (cluster.n_run, cluster.n_reused) == (5, 0)
    lost, damaged, *_ = (tmp_path / "cells").iterdir()
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert surescore.sweep(suite(), workers=cluster).to_dict() == local
    assert (cluster.n_run, cluster.n_reused) == (7, 3)
    surescore.sweep(suite(), workers=cluster, rng=1)
    assert cluster.n_reused == 3


@pytest.mark.parametrize("method", ["bradley-terry", "plackett-luce", "borda", "swiss", "irt"])
def test_rankings_are_bit_identical(method, cluster):
    battles = battles_of(np.random.default_rng(0), np.arange(5) / 3, 400)
    data = battles if method == "bradley-terry" else suite()
    options = {"method": method, "n_resamples": 250, "n_tournaments": 15_000}
    spread = surescore.rank(data, workers=cluster, **options)
    assert spread.to_dict() == surescore.rank(data, **options).to_dict()
    assert cluster.n_run >= 3


@pytest.mark.parametrize(
    ("statistic", "options", "is_stored"),
    [
        ("mean", {"clusters": np.arange(900) // 3}, True),
        ("mean", {"method": "studentized"}, True),
        ("median", {}, True),
        (lambda x, axis: np.abs(x).mean(axis), {"method": "basic"}, False),
    ],
)
def test_one_bootstrap_is_bit_identical(statistic, options, is_stored, cluster):
    data = np.random.default_rng(0).normal(1e3, size=900)
    local, spread, _ = (
        surescore.bootstrap(data, statistic, n_resamples=350, rng=1, workers=workers, **options)
        for workers in (None, cluster, cluster)
    )
    assert spread.to_dict() == local.to_dict()
    np.testing.assert_array_equal(spread.bootstrap_distribution, local.bootstrap_distribution)
    assert cluster.n_reused == 4 * is_stored


@pytest.mark.parametrize(
    ("statistic", "kind"),
    [
        ("mean_difference", "independent"),
        (surescore.Difference("std"), "samples"),
        ("kendall", "pairings"),
        (lambda a, b, axis: (a - b).max(axis), "samples"),
    ],
)
def test_one_permutation_test_is_bit_identical(statistic, kind, cluster):
    data = tuple(np.random.default_rng(0).normal(size=(2, 200)))
    options = {"permutation_type": kind, "n_resamples": 350, "rng": 1}
    local, spread = (
        surescore.permutation_test(data, statistic, workers=workers, **options)
        for workers in (None, cluster)
    )
    np.testing.assert_array_equal(spread.null_distribution, local.null_distribution)
    assert (spread.p_value, cluster.n_run) == (local.p_value, 4)


@pytest.mark.parametrize(
    ("statistic", "keep"), [("t", True), ("t", False), (surescore.Regression(), False)]
)
def test_max_t_is_identical(statistic, keep, cluster):
    a, b = np.random.default_rng(0).normal(size=(2, 30, 9))
    data = (a[:20] + 2 * (np.arange(9) > 6), b) if statistic == "t" else (a[:, :2], b + a[:, :1])
    options = {"adjustment": "max-t", "keep_distribution": keep, "n_resamples": 350, "rng": 1}
    local, spread = (
        surescore.permutation_test(data, statistic, workers=workers, **options)
        for workers in (None, cluster)
    )
    np.testing.assert_array_equal(spread.p_adjusted, local.p_adjusted)
    assert (local.p_adjusted.min() < 0.05 < local.p_adjusted.max(), cluster.n_run) == (True, 4)


def test_a_killed_worker_costs_only_its_cell_and_failures_spare_the_rest(cluster, tmp_path):
    def work(folder, name):
        with Path(folder, name).open("a") as log:
            log.write("x")
        if name == "doomed" or (name == "killed" and Path(folder, name).read_text() == "x"):
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return {"size": np.array([1 // (name != "raises") * len(name)])}

    names = ["a", "killed", "raises", "doomed", "bb"]
    found = dict(zip(names, cluster._map(work, [(n,) for n in names], str(tmp_path)), strict=True))
    assert [found[name]["size"].item() for name in ("a", "killed", "bb")] == [1, 6, 2]
    assert "ZeroDivisionError" in found["raises"].reason
    assert "WorkerCrashedError" in found["doomed"].reason
    assert [len((tmp_path / name).read_text()) for name in names] == [1, 2, 1, 3, 1]


def test_the_command_joins_a_cluster_and_shares_its_store(cluster, tmp_path):
    suite().write(path := tmp_path / "scores.parquet")
    address = ray.get_runtime_context().gcs_address
    assert address.startswith("127.0.0.1:")
    flags = ["--json", "--ray", address, "--store", tmp_path / "cells"]
    command = [sys.executable, "-m", "surescore", "sweep", path, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "ran 5 cells" in done.stderr
    assert json.loads(done.stdout) == surescore.sweep(suite(), workers=cluster).to_dict()
    assert cluster.n_run == 0


def kill_a_scorer(processes):
    for _ in range(1200):
        for process in processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()).startswith("ray::ScoringActor"):
                    process.kill()
                    return True
        time.sleep(0.05)
    return False


def test_many_models_are_scored_on_many_tasks(cluster, processes, tmp_path, capsys, monkeypatch):
    from tiny_models import QUESTIONS, save_tiny_model

    models = [str(save_tiny_model(tmp_path / f"model{seed}", seed=seed)) for seed in range(2)]
    tasks = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    for path, questions in zip(tasks, (QUESTIONS, QUESTIONS[::-1]), strict=True):
        path.write_text("\n".join(map(json.dumps, questions)))
    for model in models:
        Path(model, "chat_template.jinja").unlink()
    bad = surescore.Task(QUESTIONS, name="bad", chat=True)
    with ThreadPoolExecutor() as pool, pytest.warns(surescore.SurescoreWarning, match="bad failed"):
        killed, found = pool.submit(kill_a_scorer, processes), cluster.score(models, [bad, *tasks])
    assert killed.result()
    assert list(found.provenance[-1]["failures"]) == [f"{model} on bad" for model in models]
    local = surescore.Results.concat(surescore.score(m, t) for m in models for t in tasks)
    assert found.to_arrow()["model"] == local.to_arrow()["model"]
    np.testing.assert_allclose(found.to_arrow()["score"], local.to_arrow()["score"], atol=1e-4)

    written = surescore.Task(QUESTIONS, grader=lambda text, item: len(text), max_new_tokens=3)
    with pytest.warns(surescore.SurescoreWarning, match="cut off"):
        expected = surescore.score(models[0], written).to_arrow()["response"]
    with pytest.warns(surescore.SurescoreWarning, match="cut off"):
        assert cluster.score(models[:1], [written]).to_arrow()["response"] == expected

    flags = [f"--model={model}" for model in models] + [f"--task={task}" for task in tasks]
    flags += [
        "--ray",
        "--store",
        str(tmp_path / "cells"),
        "--output",
        str(tmp_path / "out.parquet"),
    ]
    assert main(["sweep", *flags]) == 0
    assert "found 4 in" in capsys.readouterr().err
    assert surescore.read(tmp_path / "out.parquet").to_arrow().equals(found.to_arrow())

    assert _scoring.library_versions()["transformers"][0] == version("transformers")
    monkeypatch.setattr(_scoring, "library_versions", lambda: {"torch": ["99"]})
    cluster.score(models[:1], tasks[:1])
    assert cluster.n_reused == 0


def test_a_cluster_that_might_grow_is_waited_for(processes, tmp_path, monkeypatch):
    monkeypatch.setattr("surescore.integrations._ray._cluster.FIXED_SIZE", "another's")
    with (
        surescore.RayCluster(scale_up_seconds=0.2) as cluster,
        pytest.warns(surescore.SurescoreWarning, match="Waiting up to 0.2 s"),
        pytest.raises(surescore.InputError, match="none was added"),
    ):
        cluster.score([tmp_path], [["some text"]], gpus_per_model=1)


def test_requests_that_could_never_be_met_are_refused(cluster, tmp_path):
    with pytest.raises(surescore.InputError, match="64 GPUs"):
        cluster.score([tmp_path], [["some text"]], gpus_per_model=64)
    with pytest.raises(surescore.InputError, match="HOST:PORT"):
        surescore.RayCluster("scores.csv")
    with pytest.raises(surescore.InputError, match="`with` block"):
        surescore.sweep(suite(), workers=surescore.RayCluster())
