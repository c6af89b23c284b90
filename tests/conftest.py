import os
import re
import sys
import warnings
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import surescore

# The folder of another build of the core, such as one with sanitizers.
if folder := os.environ.get("SURESCORE_TEST_CORE"):
    spec = spec_from_file_location("surescore._core", *Path(folder).glob("_core*.so"))
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

from surescore._base.native import core

# Asking torch would import it for every test, so the GPU check says what it found.
HAS_GPU = os.environ.get("SURESCORE_TEST_GPU", str(int(Path("/dev/nvidiactl").exists()))) == "1"
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that the workers finish together."""
    slow = (
        "test_ahead_of_time",
        "test_pages",
        "test_ray",
        "test_torch_integration",
        "test_lm_eval",
    )
    items.sort(key=lambda item: item.path.stem not in slow)


# All that a machine may lack. In CI, any other skip is a failure.
EXPECTED_SKIPS = re.compile("needs (a GPU|chromium|pdflatex|poppler)|real input files are absent")


def failing_if_unexpected(report):
    if (
        report.skipped
        and not hasattr(report, "wasxfail")
        and os.environ.get("SURESCORE_TEST_STRICT")
    ):
        reason = report.longrepr[2]
        if not EXPECTED_SKIPS.search(reason):
            report.outcome, report.longrepr = "failed", f"This test must not be skipped. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failing_if_unexpected((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failing_if_unexpected((yield))


@pytest.fixture(scope="session")
def shared_data():
    """Real input files that others made. They are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real input files are absent")
    return folder


@contextmanager
def forced_isa(name):
    before = core.active_isa()
    core.force_isa(name)
    yield
    core.force_isa(before)


@pytest.fixture(params=core.supported_isas())
def isa(request):
    """Run the test on each instruction set that this machine has."""
    with forced_isa(request.param):
        yield request.param


@pytest.fixture
def set_threads():
    before = surescore.get_num_threads()
    yield surescore.set_num_threads
    surescore.set_num_threads(before)


@pytest.fixture
def triton_device(monkeypatch):
    """A device whose tensors go to Triton: a GPU, or else the CPU under the interpreter."""
    pytest.importorskip("triton")
    monkeypatch.setenv("SURESCORE_GPU_KERNELS", "triton")  # A fallback would hide a kernel's fault.
    if HAS_GPU:
        yield "cuda"
        return
    monkeypatch.setenv("SURESCORE_TRITON_ON_CPU", "1")
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="triton")  # It computes with NumPy.
        yield "cpu"


@pytest.fixture(params=[*core.supported_isas(), "triton"])
def device(request):
    """Run the test on every back end, given the device for its tensors."""
    if request.param == "triton":
        yield request.getfixturevalue("triton_device")
    else:
        with forced_isa(request.param):
            yield "cpu"
