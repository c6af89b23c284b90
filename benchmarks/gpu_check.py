"""Tests and times the GPU path on a machine that has no network and nothing of ours installed.

`bundle` downloads a few small wheels, where there is a network. The other parts need that bundle,
this checkout, and the machine's own torch, Triton, NumPy, SciPy, CMake and compiler.
"""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
import zipfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUNDLE, BUILD = ROOT / "gpu-bundle", ROOT / "build" / "gpu-check"
MOST_BUNDLE_BYTES = 50e6
TOO_LARGE = ("numpy", "scipy", "pyarrow")
PART_SECONDS, ROW_SECONDS = 460, 200

REAL_SHAPES = "tests/triton_kernels/test_real_shapes.py"
# Most important first. A part is pytest's arguments, or the names of rows in benchmarks/gpu.py.
TESTS = {
    "shapes": [REAL_SHAPES],
    "tests": [
        *("tests/logprobs", "tests/triton_kernels", "-k", "triton and not ahead_of_time"),
        f"--ignore={REAL_SHAPES}",
    ],
}
ROWS = {
    "logprobs": ["logits-128256", "logits-50257", "head"],
    "trainer": ["trainer", "trainer-groups", "trl-long-prompts"],
    "resampling": ["bootstrap", "all-pairs", "columns", "pass-fail", "two-sample"],
    "heads": ["head-forward", "head-kept", "head-fused", "head-ignored", "head-ignored-fused"],
    "extras": ["loss", "stats", "softcap", "one-row"],
}
PARTS = ("shapes", "logprobs", "trainer", "resampling", "tests", "heads", "extras")

DESCRIBE = """
import sys, torch, triton
print("Python", sys.version.split()[0], "torch", torch.__version__, "Triton", triton.__version__)
"""
FIND_GPU = """
torch.cuda.is_available() or sys.exit("No GPU was found. Pass --rehearse to go on without one.")
print(torch.cuda.get_device_name())
"""


def bundle(python: str, machine: str) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups, needs = project["dependency-groups"], project["project"]["dependencies"]
    small = [need for need in needs if not need.startswith(TOO_LARGE)]
    shutil.rmtree(BUNDLE, ignore_errors=True)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += [f"--dest={BUNDLE}", f"--python-version={python}"]
    download += [f"--platform=manylinux_2_{minor}_{machine}" for minor in range(17, 29)]
    subprocess.run([*download, *small, *groups["gpu-check"]], check=True)
    # These depend on torch or NumPy, which the machine has.
    subprocess.run([*download, "--no-deps", *groups["gpu-bench"], "ml-dtypes"], check=True)
    size = sum(wheel.stat().st_size for wheel in BUNDLE.iterdir())
    print(f"{BUNDLE} holds {size / 1e6:.1f} MB for Python {python} on {machine}.")
    if size > MOST_BUNDLE_BYTES:
        sys.exit(f"That is over {MOST_BUNDLE_BYTES / 1e6:.0f} MB.")


class Check:
    """Runs each step in a process of its own, so that a crash or a hang costs that step alone."""

    def __init__(self, results: Path, site: Path, rehearse: bool) -> None:
        self.results, self.site, self.rehearse = results, site, rehearse
        self.deadline = time.monotonic() + PART_SECONDS
        self.failed: list[str] = []
        paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        self.environment = os.environ | {
            "PYTHONPATH": paths,
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "HF_HUB_OFFLINE": "1",
            "SURESCORE_TEST_GPU": "0" if rehearse else "1",
        }

    def step(self, name: str, command: Sequence[object], seconds: float = PART_SECONDS) -> bool:
        start, words = time.monotonic(), list(map(str, command))
        seconds = min(seconds, self.deadline - start)
        self.write("log.txt", f"\n$ {shlex.join(words)}\n")
        code = self.run(words, seconds) if seconds > 0 else None
        elapsed = time.monotonic() - start
        outcome = "ok" if code == 0 else "OUT OF TIME" if elapsed >= seconds else "FAILED"
        self.write("steps.txt", f"{name}: {outcome} ({elapsed:.0f} s)\n")
        if code != 0:
            self.failed.append(name)
        return code == 0

    def run(self, command: Sequence[str], seconds: float) -> int:
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,  # So that its workers can be stopped with it.
        ) as process:
            timer = threading.Timer(seconds, os.killpg, (process.pid, signal.SIGKILL))
            timer.start()
            try:
                for line in process.stdout:
                    self.write("log.txt", line)
                return process.wait()
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            finally:
                timer.cancel()

    def write(self, file: str, text: str) -> None:
        print(text, end="", flush=True)
        with (self.results / file).open("a", encoding="utf-8") as out:
            out.write(text)

    def set_up(self) -> bool:
        for wheel in BUNDLE.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.site)
        junk = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(ROOT / "python" / "surescore", self.site / "surescore", ignore=junk)
        build = BUILD / sys.implementation.cache_tag
        # CMake would build the bindings again if these headers moved.
        if not (build / "pybind11").exists():
            shutil.copytree(self.site / "pybind11", build / "pybind11")
        configure = ["cmake", "-S", ROOT, "-B", build, "--log-level=WARNING"]
        configure += ["-DCMAKE_BUILD_TYPE=Release", f"-DPython_EXECUTABLE={sys.executable}"]
        configure += [f"-Dpybind11_DIR={build}/pybind11/share/cmake/pybind11"]
        configure += ["-GNinja"] if shutil.which("ninja") else []
        steps = {
            "machine": [sys.executable, "-c", DESCRIBE + ("" if self.rehearse else FIND_GPU)],
            "configure": configure,
            "build": ["cmake", "--build", build, "--parallel", _cores()],
            "install": ["cmake", "--install", build, "--prefix", self.site],
        }
        return all(self.step(name, command) for name, command in steps.items())

    def part(self, name: str) -> None:
        if name in TESTS:
            # Workers share the compiling. Four of the largest tests fit a card of 80 GB.
            workers = min(_cores() // 2, 4 if name == "shapes" else 8)
            options = ["-q", "-rfE", "--tb=short", "-p", "xdist.plugin", "-n", workers]
            # A warning from this machine's torch is shown, and fails nothing.
            self.step(name, [sys.executable, "-m", "pytest", *options, "-Wdefault", *TESTS[name]])
        for row in ROWS.get(name, ()):
            command = [sys.executable, "-m", "benchmarks.gpu_row", row, self.results]
            self.step(row, command + ["--rehearse"] * self.rehearse, ROW_SECONDS)
        self.deadline = time.monotonic() + PART_SECONDS


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"bundle, or any of {', '.join(PARTS)} (all)")
    parser.add_argument("--results", type=Path, default=ROOT / "gpu-results", help="a folder")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on the CPU")
    parser.add_argument("--python", default="3.12", help="the bundle's Python (3.12)")
    parser.add_argument("--machine", default="x86_64", help="the bundle's processor (x86_64)")
    args = parser.parse_args()
    if args.parts == ["bundle"]:
        bundle(args.python, args.machine)
        return
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    if not any(BUNDLE.glob("*.whl")):
        sys.exit(f"{BUNDLE} is missing. Run `make gpu-bundle` where there is a network.")
    if not shutil.which("cmake"):
        sys.exit("CMake was not found, and the compiled core needs it.")
    args.results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as site:
        check = Check(args.results.resolve(), Path(site), args.rehearse)
        if check.set_up():
            for part in args.parts or PARTS:
                check.part(part)
    for file in ("steps.txt", "report.md"):
        if (args.results / file).exists():
            print(f"\n{(args.results / file).read_text(encoding='utf-8')}")
    if check.failed:
        sys.exit(f"Failed: {', '.join(check.failed)}. See {args.results / 'log.txt'}.")


if __name__ == "__main__":
    main()
