"""Compiles the kernels that calls to the public API would launch, with no GPU.

The launches have the argument types and alignments of real ones. Triton's interpreter must be off.
"""

import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from surescore.kernels.launch import Launcher

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


class Launch(NamedTuple):
    launcher: Launcher
    arguments: Sequence[Any]
    constants: Mapping[str, Any]

    @property
    def name(self) -> str:
        kernel = self.launcher.kernel
        return f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__.lstrip('_')}"

    def compile(self, target: str, config: int = 0) -> Any:
        kernel, backend = self.launcher.kernel, make_backend(TARGETS[target])
        keywords = {**self.constants, **self.launcher.options(self.constants)[config]}
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, signature, constants, attributes = kernel._pack_args(
            backend, keywords, *bind(*self.arguments, **keywords)
        )
        source = ASTSource(kernel, signature, constants, attributes)
        return triton.compile(source, target=TARGETS[target], options=options.__dict__)


def launches(work: Callable[[], object]) -> list[Launch]:
    """Run `work` on CPU tensors, and record its launches. No kernel runs, so results are junk."""
    found: list[Launch] = []
    with (
        mock.patch.dict(os.environ, SURESCORE_TRITON_ON_CPU="1", SURESCORE_GPU_KERNELS="triton"),
        mock.patch.object(
            Launcher, "run", lambda self, _, *rest: found.append(Launch(self, *rest))
        ),
        warnings.catch_warnings(action="ignore"),
    ):
        work()
    return found


def _run_on_cubin(compiled: Any, *command: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(compiled.asm["cubin"])
        cubin.flush()
        return subprocess.check_output([*command, cubin.name], text=True)


def resources(compiled: Any) -> dict[str, int]:
    """Return a thread's registers, and the bytes of stack to which others are spilled."""
    usage = _run_on_cubin(compiled, triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage")
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return {"registers": int(registers), "stack_bytes": int(stack)}


def machine_code(compiled: Any) -> tuple[list[str], list[list[str]]]:
    """Return the names of a kernel's instructions, and those of each of its loops."""
    names: list[str] = []
    loops, labels = [], {}
    for line in _run_on_cubin(compiled, triton.knobs.nvidia.nvdisasm.path, "-c").splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(names)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@\S+\s+)?([\w.]+)(?:.*\((\.L\w+)\))?", line):
            if found[1] != "NOP":
                names.append(found[1])
            if found[1].startswith("BRA") and found[2] in labels:
                loops.append(names[labels[found[2]] :])
    return names, loops
