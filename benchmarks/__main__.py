"""Runs benchmark suites, saves their timings and rewrites the tables of them."""

import argparse
import importlib
import json
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import surescore
from benchmarks import table
from benchmarks.harness import measure
from surescore._base.threads import instruction_set

SUITES = (
    "logprobs",
    "training",
    "training_avx2",
    "trainers",
    "resampling",
    "many_tests",
    "studies",
    "scoring",
    "generation",
    "rollouts",
    "sequences",
    "reports",
    "ranking",
    "ngrams",
    "scaling",
    "gpu",
)
TIMINGS = Path(__file__).parent / "timings"
PAGE = Path(__file__).parent / "README.md"
MANUAL = Path(__file__).parents[1] / "docs/reference/performance.md"
MARK = "<!-- `make bench` writes everything below. -->"
PEERS = (
    "torch",
    "transformers",
    "trl",
    "lm_eval",
    "numpy",
    "scipy",
    "numba",
    "rliable",
    "arch",
    "foostrap",
    "rapidstats",
    "tsbootstrap",
    "sacrebleu",
    "evalica",
    "girth",
    "liger_kernel",
    "cut_cross_entropy",
    "quack",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--only", default="", help="run only the rows whose name has this text")
    parser.add_argument("--no-save", action="store_true", help="print, and change no file")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    if len(args.suites) == 1:
        run_suite(args.suites[0], args.only, save=not args.no_save)
        return
    # A process for each suite, with every library's pool as large as ours.
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
    environment = os.environ | dict.fromkeys(pools, str(surescore.get_num_threads()))
    for name in args.suites or SUITES:
        options = ["--only", args.only, *["--no-save"] * args.no_save]
        subprocess.run(
            [sys.executable, "-m", "benchmarks", name, *options], env=environment, check=True
        )


def run_suite(name: str, only: str, *, save: bool) -> None:
    suite = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{suite.TITLE}\n{table.HEADER}")
    saved, rows = load(name)["rows"], []
    for row in suite.rows():
        kept = [one for one in saved if one["work"] == row.work]
        if only in row.work:  # A timing replaces only that of the same hardware.
            new = measure(row) | describe_machine(row.gpu)
            print(table.line(new), flush=True)
            kept = [*(one for one in kept if one["hardware"] != new["hardware"]), new]
        rows += kept
    if save and rows:
        TIMINGS.mkdir(exist_ok=True)
        lines = ",\n".join(map(json.dumps, rows))
        text = f'{{"title": {json.dumps(suite.TITLE)}, "rows": [\n{lines}\n]}}\n'
        (TIMINGS / f"{name}.json").write_text(text)
        write_page()


def load(name: str) -> dict[str, Any]:
    path = TIMINGS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {"rows": []}


def write_page() -> None:
    suites = {name: load(name) for name in SUITES}
    every_row = table.page([suite for suite in suites.values() if suite["rows"]])
    for page, text in ((PAGE, every_row), (MANUAL, table.summary(suites))):
        introduction = page.read_text(encoding="utf-8").partition(MARK)[0]
        page.write_text(f"{introduction}{MARK}\n\n{text}\n", encoding="utf-8")


def describe_machine(gpu: bool) -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    if sys.platform == "linux":
        facts = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M))
        if "model name" in facts:
            family, model = (facts.get(name, "unknown") for name in ("cpu family", "model"))
            processor = f"{facts['model name']} (family {family}, model {model})"
    hardware = f"{processor}, {instruction_set()}, {surescore.get_num_threads()} threads"
    if gpu:
        hardware = sys.modules["torch"].cuda.get_device_name()
    loaded = [
        f"{name} {version(name.replace('quack', 'quack-kernels'))}"
        for name in PEERS
        if name in sys.modules
    ]
    return {"hardware": hardware, "libraries": loaded}


if __name__ == "__main__":
    main()
