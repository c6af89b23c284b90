import contextlib
import resource
import sys
from pathlib import Path

import pytest


@contextlib.contextmanager
def capped(kind, amount):
    usual = resource.getrlimit(kind)
    resource.setrlimit(kind, (amount, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, usual)


@pytest.fixture
def memory_cap():
    """Allow the test 2 GiB of address space beyond what the process has."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    with capped(resource.RLIMIT_AS, used + 2**31):
        yield


@pytest.fixture
def full_disk():
    """Within its block, no file can grow past so many bytes."""
    return lambda n_bytes: capped(resource.RLIMIT_FSIZE, n_bytes)
