"""Checks an installed surescore from outside the checkout. It needs only the base install.

With the `hf` extra it also runs the main job: scoring two models, and comparing them.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import stats

import surescore


def command(*arguments):
    script = Path(sys.executable).with_name("surescore")
    return subprocess.run([script, *arguments], check=True, stdout=subprocess.PIPE).stdout


def check_contents():
    package = Path(surescore.__file__).parent
    assert package.is_relative_to(sys.prefix), f"{package} is not an installed copy"
    for name in ("py.typed", "_core.pyi", "kernels/head.py", "report/page.css"):
        assert (package / name).is_file(), f"{name} is missing"
    assert any(file.name == "LICENSE" for file in distribution("surescore").files)


def check_statistics():
    scores = np.random.default_rng(0).normal([[0], [0.2]], 1, (2, 2000))
    with Path("scores.csv").open("w", newline="") as file:
        rows = [("ab"[model], item, x) for (model, item), x in np.ndenumerate(scores)]
        csv.writer(file).writerows([("model", "item", "score"), *rows])
    found = json.loads(command("compare", "scores.csv", "--json", "--html", "report.html"))
    (pair,) = found["benchmarks"][0]["pairs"]
    expected = stats.ttest_rel(*(scores["ab".index(pair[side])] for side in "ab"))
    np.testing.assert_allclose(
        [pair["low"], pair["high"]], expected.confidence_interval(), atol=0.005
    )
    assert "<svg" in Path("report.html").read_text(encoding="utf-8")
    assert "torch" not in sys.modules


def check_log_likelihoods():
    logprobs = surescore.token_logprobs(np.zeros((2, 1000), np.float32), [3, 7])
    np.testing.assert_allclose(logprobs, -np.log(1000), rtol=1e-6)


def check_scoring():
    texts = [
        f"On day {day} of the voyage, the wind dropped and the crew rested." for day in range(20)
    ]
    Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    for name in ("openai-community/gpt2", "distilbert/distilgpt2"):
        command("score", name, "texts.jsonl", "-o", f"{name.partition('/')[2]}.parquet")
    found = json.loads(command("compare", "gpt2.parquet", "distilgpt2.parquet", "--json"))
    (pair,) = found["benchmarks"][0]["pairs"]
    assert pair["n_items"] == len(texts)
    assert pair["low"] < pair["estimate"] < pair["high"]


if __name__ == "__main__":
    checks = [check_contents, check_statistics, check_log_likelihoods]
    checks += [check_scoring] if find_spec("transformers") else []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in checks:
            check()
            print(f"passed {check.__name__}")
