"""A writer that runs out of room names its file, and leaves the old one as it was."""

import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import surescore
from surescore.cli import main
from surescore.ngrams import NgramIndex

RESULTS = surescore.read(np.random.default_rng(0).random((300, 3)))


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").mkdir()
    (path := tmp_path / "out" / "old").write_text("kept")
    yield path
    assert [file.read_text() for file in path.parent.iterdir()] == ["kept"]


@pytest.mark.parametrize("room", [0, 100, 5000])
@pytest.mark.parametrize(
    "write",
    [RESULTS.write, lambda path: NgramIndex.build(range(2000), path)],
    ids=["results", "index"],
)
def test_results_and_indexes(write, room, old, full_disk):
    with full_disk(room), pytest.raises(OSError, match="too large") as caught:
        write(old)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(old))


@pytest.mark.parametrize("flag", ["--html", "--markdown", "--latex", "--csv"])
def test_reports(flag, old, tmp_path, full_disk, capsys):
    RESULTS.write(scores := tmp_path / "scores")
    with full_disk(100):
        status = main(["compare", str(scores), flag, str(old)])
    assert (status, capsys.readouterr().err) == (2, f"error: {old}: File too large\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_stdout(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [
        sys.executable,
        "-m",
        "surescore",
        "power",
        "--accuracy",
        "0.5",
        "--difference",
        "0.1",
    ]
    with Path("/dev/full").open("w") as full:
        finished = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert "No space left" in finished.stderr
