"""A few fixed cases by default. FUZZ_SECONDS gives each test that long, with new seeds."""

import itertools
import os
import secrets
import time

import pytest


@pytest.fixture
def seeds(tmp_path):
    def seeds(usual):
        if "FUZZ_SEED" in os.environ:
            chosen = [int(os.environ["FUZZ_SEED"])]
        elif "FUZZ_SECONDS" in os.environ:
            end = time.process_time() + float(os.environ["FUZZ_SECONDS"])
            fresh = itertools.count(secrets.randbits(48))
            chosen = itertools.takewhile(lambda _: time.process_time() < end, fresh)
        else:
            chosen = range(usual)
        for seed in chosen:
            (tmp_path / "seed").write_text(str(seed))  # It outlives a crash.
            tried.append(seed)
            yield seed

    tried = []
    yield seeds
    print(f"{len(tried)} cases; repeat the last with FUZZ_SEED={tried[-1]}")
