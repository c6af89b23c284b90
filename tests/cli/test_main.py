import json
import os
import subprocess
import sys

import surescore
from surescore.cli import _info, main


def test_info_works_without_torch(monkeypatch, capsys):
    monkeypatch.setattr(_info, "find_spec", lambda name: None)
    assert main(["info", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["surescore"] == surescore.__version__
    assert facts["threads"] >= 1


def test_ctrl_c_gives_no_traceback(monkeypatch, capsys):
    def interrupt(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(_info, "run", interrupt)
    assert main(["info"]) == 130
    assert capsys.readouterr().err == "interrupted\n"


def test_ctrl_c_does_not_wait_for_other_threads():
    program = """
import threading
from surescore.cli import _info, main

def interrupt(args):
    threading.Thread(target=threading.Event().wait).start()
    raise KeyboardInterrupt

_info.run = interrupt
raise SystemExit(main())
"""
    command = [sys.executable, "-c", program, "info"]
    done = subprocess.run(command, capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (130, b"interrupted\n")


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "f").write_text("model,item,score\na,1,1\n")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "surescore", "compare", tmp_path / "f"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
