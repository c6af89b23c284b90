"""Compiles the Triton kernels for one GPU architecture, without a GPU.

The launches come from calls at the shapes that people use. Prints a JSON line for each kernel.
With ``--all`` every variant and configuration is compiled; without, that is done for sm_90 alone.
"""

import json
import os
import pkgutil
import re
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

os.environ.pop("TRITON_INTERPRET", None)
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import torch

if sys.argv[1].startswith("gfx"):
    torch.version.hip = "7.0"  # The kernels ask torch which vendor they are for.

import surescore
import surescore.kernels
from benchmarks.compiler import launches, machine_code, resources
from surescore.kernels.launch import Launcher
from surescore.logprobs import _gpu
from surescore.logprobs._summary import SummaryRequest, Transform
from surescore.resampling import _gpu as resampling
from surescore.resampling._draws import Draws

EVERYTHING = {"softcap": 30.0, "temperature": 0.7}
TARGETS = torch.zeros(16, dtype=torch.int64)


def leaf(*shape, dtype):
    return torch.empty(shape, dtype=dtype, requires_grad=True)  # Untouched pages cost nothing.


def on_logits(dtype, vocabulary, op=surescore.token_logprobs, bias=False):
    options = {"bias": leaf(vocabulary, dtype=dtype), **EVERYTHING} if bias else {}
    found = op(leaf(16, vocabulary, dtype=dtype), TARGETS, **options)
    (found[1] if isinstance(found, tuple) else found).sum().backward()


def on_pairs(dtype, vocabulary, **options):
    p, q = leaf(16, vocabulary, dtype=dtype), leaf(16, vocabulary, dtype=dtype)
    surescore.token_kl(p if options else p.detach(), q, **options).sum().backward()


def on_a_chunk(vocabulary):
    """Padded float32 logits become a bfloat16 gradient."""
    logits, out = (
        torch.empty(16, vocabulary + -vocabulary % 64, dtype=dtype)[:, :vocabulary]
        for dtype in (torch.float32, torch.bfloat16)
    )
    request = SummaryRequest(Transform(0.0, 0.0, 1.0), -100, 0, vocabulary, False, False)
    summary = _gpu.summarise(logits, None, None, TARGETS, request)
    _gpu.write_gradient(logits, None, TARGETS, request, summary, summary, out)


def on_a_fused_head(dtype, vocabulary, everything=False):
    hidden, weight = torch.empty(16, 4096, dtype=dtype), torch.empty(vocabulary, 4096, dtype=dtype)
    transform = Transform(30.0, 1 / 30, 1.4) if everything else Transform(0.0, 0.0, 1.0)
    request = SummaryRequest(transform, -100, 0, vocabulary, everything, everything)
    bias = torch.empty(vocabulary, dtype=torch.promote_types(dtype, torch.float32))
    inputs = (hidden, weight, bias if everything else None, TARGETS, request)
    summary = _gpu._summarise_head(*inputs)
    _gpu.head_gradients(*inputs, summary, summary, [True, True, False], 1 << 27)


def on_scores():
    table, draws = torch.empty(10_000, 3, dtype=torch.float64), Draws(2**63, 0, 0, 10)
    for strata in ([0, 10_000], [0, 100, 10_000]):
        for values in (table[:, :1], table.repeat(1, 2)):
            resampling.GpuBootstrapSums(np.array(strata), values)(draws)
    resampling.GpuBootstrapSums(np.array([0, 10_000]), table)(draws)
    resampling.subset_sums(table, 4000, draws)
    resampling.shuffled_products(np.array([0, 10_000]), table, table, draws)
    resampling.max_t(table, TARGETS, TARGETS, TARGETS.double(), TARGETS.double())


COMMON = {
    "odd rows": partial(on_logits, torch.bfloat16, 50_257),
    "odd pairs": partial(on_pairs, torch.bfloat16, 50_257),
    "float32 head": partial(on_a_fused_head, torch.float32, 50_257, everything=True),
    "scores": on_scores,
}
HEAD = {"head": partial(on_a_fused_head, torch.bfloat16, 128_256)}
VARIANTS = {
    "rows": partial(on_logits, torch.bfloat16, 128_256),
    "rows of 8k": partial(on_logits, torch.bfloat16, 50_264),
    "chunk": partial(on_a_chunk, 50_257),
    "smoothed rows": partial(
        on_logits, torch.float16, 50_257, partial(surescore.cross_entropy, label_smoothing=0.1)
    ),
    "biased rows": partial(on_logits, torch.bfloat16, 151_936, surescore.token_stats, bias=True),
    "float64 rows": partial(on_logits, torch.float64, 50_257, surescore.token_stats, bias=True),
    "float32 pairs": partial(on_pairs, torch.float32, 128_256, **EVERYTHING),
    "odd head": partial(on_a_fused_head, torch.float16, 50_257, everything=True),
    "float64 head": partial(on_a_fused_head, torch.float64, 512),
}


def all_launchers():
    for module in pkgutil.iter_modules(surescore.kernels.__path__):
        for value in vars(import_module(f"surescore.kernels.{module.name}")).values():
            for launcher in value.values() if isinstance(value, dict) else [value]:
                if isinstance(launcher, Launcher):
                    yield launcher


def describe(compiled):
    if "cubin" not in compiled.asm:
        return {"instructions": sorted(set(re.findall(r"\bv_\w+", compiled.asm["amdgcn"])))}
    whole, loops = machine_code(compiled)
    return {
        "instructions": sorted(set(whole)),
        "longest_loop": max(loops, key=len, default=[]),
        **resources(compiled),
    }


def main(target, thorough):
    seen, compiled_before = set(), set()
    cases = COMMON | (HEAD | VARIANTS if thorough else HEAD if target == "sm_80" else {})
    for case, work in cases.items():
        for launch in launches(work):
            # Every configuration for a kernel's first launch, and the default for its others.
            fresh = thorough and launch.launcher not in seen
            seen.add(launch.launcher)
            for config in range(len(launch.launcher.options(launch.constants)) if fresh else 1):
                compiled = launch.compile(target, config)
                if compiled.hash not in compiled_before:
                    compiled_before.add(compiled.hash)
                    report = {"case": case, "kernel": launch.name, "default": config == 0}
                    report["shared_bytes"] = compiled.metadata.shared
                    print(json.dumps(report | describe(compiled)), flush=True)
    assert not thorough or seen == set(all_launchers()), "a kernel was never launched"


if __name__ == "__main__":
    main(sys.argv[1], thorough=sys.argv[1] == "sm_90" or "--all" in sys.argv)
