"""``surescore info``: what a bug report or a benchmark needs to say about this installation."""

import argparse
import platform
from importlib import metadata
from importlib.util import find_spec

from surescore.cli._console import to_json

_PACKAGES = ("surescore", "numpy", "scipy", "pyarrow", "torch", "transformers", "triton")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from surescore._base.threads import get_num_threads, instruction_set
    from surescore.logprobs._matmul import describe_kernel

    facts: dict[str, object] = {name: _version(name) for name in _PACKAGES}
    facts |= {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "instruction_set": instruction_set(),
        "head_kernel": describe_kernel(),
        "threads": get_num_threads(),
        "gpu": _describe_gpus(),
    }
    if args.json:
        print(to_json(facts))
    else:
        for name, value in facts.items():
            print(f"{name.replace('_', ' '):<17}{value or 'not installed'}")
    return 0


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _describe_gpus() -> str:
    if find_spec("torch") is None:
        return "none (a GPU needs torch)"
    try:
        import torch

        names = [_describe_gpu(index) for index in range(torch.cuda.device_count())]
    except (ImportError, OSError, RuntimeError) as error:  # A broken install is worth reporting.
        return f"unknown (torch failed: {error})"
    return "; ".join(names) or "none"


def _describe_gpu(index: int) -> str:
    import torch

    from surescore._base.gpu import describe_backend
    from surescore.logprobs import cross_entropy

    logits = torch.zeros((1, 16), device=f"cuda:{index}", requires_grad=True)
    cross_entropy(logits, [0]).backward()  # type: ignore[no-untyped-call]  # This checks two kernels.
    return f"{torch.cuda.get_device_name(index)} (kernels: {describe_backend(logits.device)})"
