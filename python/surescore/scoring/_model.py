"""What the engine needs of a model, and the part that all kinds of model share."""

import abc
import contextlib
import hashlib
import random
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surescore._base.checks import check_text, choice
from surescore._base.errors import InputError
from surescore._forest._nodes import Forest
from surescore.scoring._adapter import ModuleAdapter
from surescore.scoring._head import Forward, Places, choose_head, reproduces, size_of
from surescore.scoring._layers import fast_layers
from surescore.scoring._requests import Queries, Request, Tokens, as_tokens

DEVICE_TYPES = ("cpu", "cuda")
_CPU_BATCH_TOKENS = 512
_ACCELERATOR_BATCH_TOKENS = 4096
_PROBE_LENGTH = 8
# By output layer where there is one, since the wrappers of a model share that.
_LOCKS: weakref.WeakKeyDictionary[nn.Module, Any] = weakref.WeakKeyDictionary()


class Model(abc.ABC):
    """A language model, probed once for the shortcuts that leave its scores unchanged.

    Attributes:
        max_length: The most tokens that it reads at once, if it has a known limit.
        share_limit: The longest input that `branch_logits` takes; 0 if it cannot share prefixes.
        pads: Whether sequences may be rows of one batch.
        tolerance: The most by which rounding is expected to move a token's log-probability.
        lock: Held while the module has our hooks and modes, so that threads take turns with it.
    """

    max_length: int | None = None
    share_limit = 0
    pads = True
    _is_decoding = False

    def __init__(
        self,
        module: nn.Module,
        *,
        name: str,
        batch_tokens: int | None,
        output_layer: nn.Module | None,
    ) -> None:
        self.module, self.name = module, check_text("the model's name", name)
        weights = [w for w in module.parameters() if w.is_floating_point() and not w.is_meta]
        self.device = weights[0].device if weights else torch.device("cpu")
        choice("the model's device", self.device.type, DEVICE_TYPES)
        self.dtype = weights[0].dtype if weights else torch.float32
        usual = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _ACCELERATOR_BATCH_TOKENS
        self.batch_tokens = batch_tokens or usual
        self._is_sharded, self._output_layer = _is_sharded(module), output_layer
        self.lock = _LOCKS.setdefault(output_layer or module, threading.RLock())
        self.probe()

    def probe(self) -> None:
        with self.evaluating():
            self._probe(self._output_layer)

    def row_logits(self, rows: Sequence[Request], queries: Queries) -> Tensor:
        """Run a batch with a row for each request's inputs. The logits may be deferred."""
        width = max(len(row.inputs) for row in rows)
        return self._logits(self._forward_rows(rows), queries, width)

    def batch_logits(self, rows: Sequence[Request], queries: Queries) -> Tensor:
        """Do the same with the core's attention, if the model can take it."""
        return self.row_logits(rows, queries)

    def branch_logits(
        self, tree: Forest, start: int, stop: int, queries: Queries, past: Any
    ) -> tuple[Tensor, Any]:
        """Run some nodes of a tree. Takes the last batch's `past`, and returns this one's."""
        raise NotImplementedError

    def length_class(self, length: int) -> object:
        """Return a value that is equal for lengths that can be padded to one another."""
        return None

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch off dropout and gradients; then restore each layer's mode and the random state."""
        with self.lock, leaving_no_trace(self.device):
            modes = [(layer, layer.training) for layer in self.module.modules()]
            try:
                self.module.eval()  # First, since a change of mode may reset the layers' forwards.
                with fast_layers(
                    self.module, but=self._output_layer, is_decoding=self._is_decoding
                ):
                    yield
            finally:
                for layer, mode in modes:  # Parents come first, so children have the last word.
                    if layer.training != mode:
                        layer.train(mode)

    @contextlib.contextmanager
    def jittered(self, rng: np.random.Generator) -> Iterator[None]:
        """Move the embeddings by their last bit at random, so that every later rounding differs."""

        def jitter(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
            steps = torch.from_numpy(rng.integers(-1, 2, tuple(output.shape))).to(output)
            return output + output * steps * torch.finfo(output.dtype).eps

        with contextlib.ExitStack() as hooks:
            for layer in self.module.modules():
                if isinstance(layer, nn.Embedding):
                    hooks.enter_context(layer.register_forward_hook(jitter))
            yield

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "class": type(self.module).__name__,
            "device": self.device.type,
            "dtype": str(self.dtype).removeprefix("torch."),
            "head": self._head.name,
            "shares_prefixes": self.share_limit > 0,
            "pads_batches": self.pads,
            "batch_tokens": self.batch_tokens,
            "torch": torch.__version__,
        }

    def fingerprint(self) -> str:
        """Hash the weights, and the settings that say how they are used."""
        digest = hashlib.sha256(self._configuration().encode())
        for name, value in (self.module.state_dict() | dict(self.module.named_buffers())).items():
            digest.update(name.encode())
            for tensor in _plain_tensors(value):
                digest.update(f"{tuple(tensor.shape)}".encode())
                digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def ranks(self) -> tuple[int, int]:
        """Return this process's rank among those that can share the work, and their number."""
        is_joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        if not is_joined or self._is_sharded:  # Each forward pass of a sharded model needs all.
            return 0, 1
        return torch.distributed.get_rank(), torch.distributed.get_world_size()

    def gather(self, value: Any) -> list[Any]:
        """Give every rank the value of each."""
        parts: list[Any] = [None] * self.ranks()[1]
        torch.distributed.all_gather_object(parts, value)
        return parts

    @abc.abstractmethod
    def _forward_rows(self, rows: Sequence[Request]) -> Forward: ...

    def _configuration(self) -> str:
        return repr(self.module)

    def _probe_sharing(self, rows: list[Request], own: Tensor, tolerance: float) -> int:
        """Return the `share_limit`, given the model's `own` logits for `rows`."""
        return 0

    def _pad(self, sequences: Sequence[Tokens]) -> Tensor:
        """Pad on the right, where a causal model cannot see it, so no token is set aside for it."""
        ids = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
        for row, tokens in zip(ids, sequences, strict=True):
            row[: len(tokens)] = tokens
        return torch.from_numpy(ids).to(self.device)

    def _logits(self, forward: Forward, queries: Queries, width: int) -> Tensor:
        places = torch.from_numpy(queries.rows), torch.from_numpy(queries.positions - width)
        return self._head.logits(forward, places)

    def _probe(self, output_layer: nn.Module | None) -> None:
        self.vocab_size, tolerance = self._probe_output()
        # Two rows that part half way.
        length = min(_PROBE_LENGTH, self.max_length or _PROBE_LENGTH)
        first = as_tokens(np.arange(length + 1, dtype=np.int32) * 7 + 5) % self.vocab_size
        second = as_tokens(first[: length // 2], (first[length // 2 :] + 3) % self.vocab_size)
        rows = [Request(tokens, length, first[:length]) for tokens in (first, second)]
        forward = self._forward_rows(rows)
        own = forward()[:, -length:]
        if own.shape[:2] != (2, length):
            raise InputError(f"the model must give logits at every position, not {list(own.shape)}")
        before, after = own[:, : length // 2].nan_to_num(0)
        if length > 1 and not reproduces(lambda: before, after, 10 * tolerance):
            raise InputError(
                f"{self.name} is not a causal language model: it looks at later tokens"
            )
        places: Places = (
            torch.arange(2).repeat_interleave(length),
            torch.arange(-length, 0).repeat(2),
        )
        self._head = choose_head(
            forward,
            places,
            own.flatten(0, 1),
            layer=output_layer,
            is_sharded=self._is_sharded,
            tolerance=tolerance,
        )
        self.share_limit = self._probe_sharing(rows, own, tolerance)
        self.tolerance = min(8 * tolerance, max(tolerance, 0.01)) * size_of(own)

    def _probe_output(self) -> tuple[int, float]:
        """Find the size of the vocabulary, and the rounding error to expect of the logits."""
        dtypes = {self.dtype}
        if self.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32":
            dtypes.add(torch.float16)  # TF32 has the same precision.

        def note(layer: nn.Module, inputs: object, output: Tensor) -> None:
            dtypes.add(output.dtype)  # Under autocast, this is narrower than the weights.

        with contextlib.ExitStack() as hooks:
            for layer in self.module.modules():
                if type(layer) is nn.Linear:
                    hooks.enter_context(layer.register_forward_hook(note))
            zeros = as_tokens([0, 0])
            logits = self._forward_rows([Request(zeros, 1, zeros)])()
        if not isinstance(logits, Tensor) or logits.ndim != 3:
            found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(f"the model must give logits [batch, length, vocabulary], not {found}")
        return logits.shape[-1], max(2e-5, *(4 * torch.finfo(dtype).eps for dtype in dtypes))


class AdaptedModel(Model):
    """A plain torch module."""

    def __init__(
        self, adapter: ModuleAdapter, *, name: str | None, batch_tokens: int | None
    ) -> None:
        module = unwrap(adapter.module)
        self.adapter, self._call = adapter, adapter.forward or module
        self.max_length = adapter.max_length
        super().__init__(
            module,
            name=name or type(module).__name__,
            batch_tokens=batch_tokens,
            output_layer=adapter.head,
        )

    def _forward_rows(self, rows: Sequence[Request]) -> Forward:
        ids = self._pad([row.inputs for row in rows])

        def forward() -> Any:
            output = self._call(ids)
            return output[0] if isinstance(output, tuple) else getattr(output, "logits", output)

        return forward


@contextlib.contextmanager
def leaving_no_trace(device: torch.device) -> Iterator[None]:
    """Run without gradients, and so that the training that follows is not affected."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    devices = [] if device.type == "cpu" else [device]
    # Not inference_mode: a tensor that a model caches under it cannot be trained with later.
    with (
        torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"),
        torch.no_grad(),
    ):
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            torch.clear_autocast_cache()  # A weight that was cast here would get no gradient.


def unwrap(module: nn.Module) -> nn.Module:
    """Remove the wrappers of data parallelism and torch.compile, which expect training batches."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    return (
        unwrap(module._modules["_orig_mod"] or module) if "_orig_mod" in module._modules else module
    )


def _plain_tensors(value: Any) -> Iterator[Tensor]:
    """Find the numbers in a weight. A quantised one wraps its integers and their scales."""
    if isinstance(value, tuple | list):
        for part in value:
            yield from _plain_tensors(part)
    elif hasattr(value, "__tensor_flatten__"):
        yield from _plain_tensors([getattr(value, name) for name in value.__tensor_flatten__()[0]])
    elif isinstance(value, Tensor) and not value.is_meta:
        yield value.dequantize() if value.is_quantized else value


def _is_sharded(module: nn.Module) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    wrappers = (fsdp.FullyShardedDataParallel, fsdp.FSDPModule) if fsdp else ()
    return any(isinstance(layer, wrappers) for layer in module.modules()) or any(
        hasattr(weight, "placements") or hasattr(weight, "ds_id")  # A DTensor, or ZeRO stage 3.
        for weight in module.parameters()
    )
