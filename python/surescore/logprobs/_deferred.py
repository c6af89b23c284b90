"""Logits that are not computed until something needs their values.

Scaling, capping, casting or slicing them only extends their `Recipe`, and a cross-entropy runs that
through the fused op. Any other operation computes them first, as torch would have. So nothing need
be known about the code that handles them: at worst it runs as before.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils._pytree import tree_leaves, tree_map_only

from surescore.logprobs._losses import deferred_cross_entropy
from surescore.logprobs._matmul import multiply
from surescore.logprobs._recipe import Operands, Recipe, aten


class Guard:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._checksum: Tensor | None = None
        self._version = None if tensor.is_inference() else tensor._version

    def seal(self) -> None:
        """From now on, notice too the writes that torch does not count, such as those to .data."""
        self._checksum = checksum(self.tensor)

    def unchanged(self) -> Tensor:
        tensor, before = self.tensor, self._checksum
        if (self._version is not None and tensor._version != self._version) or not (
            before is None or (before.device == tensor.device and before.equal(checksum(tensor)))
        ):
            raise RuntimeError(
                "These logits were deferred by surescore.patch, and the head's weights or input "
                "have since been changed in place. Take logits.clone() before that change."
            )
        return tensor


def checksum(tensor: Tensor) -> Tensor:
    """Sum the bits of each row. Its last value is there too, as a scaling can wrap a sum around."""
    bits = tensor.detach().contiguous().view(torch.int16)
    return torch.cat([bits.sum(-1, keepdim=True, dtype=torch.int16), bits[..., -1:]], -1)


# These reach a tensor's memory without going through the dispatcher.
_READERS = frozenset(
    getattr(Tensor, name)
    for name in (
        *("numpy", "tolist", "data_ptr", "untyped_storage", "share_memory_"),
        *("__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__", "__deepcopy__"),
    )
)
_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


@dataclass
class Outcome:
    """What became of the logits of one forward pass."""

    is_linear: bool = False  # They came from a product that can be deferred.
    computed_for: str | None = None  # The first operation that needed their values.
    guards: list[Guard] = field(default_factory=list)  # One for each tensor that they come from.
    is_sealed: bool = False  # They have left the model, so any code may change those tensors.
    may_rerun: bool = False  # A checkpoint may run a fused op again, and needs it fused again.
    has_gaps: bool = False  # Some masked positions were not run, so their hidden states are 0.
    watched: Event = field(default_factory=Event)  # Someone wants the gradient at them.


@dataclass
class _Storage:
    """The values behind some logits and all their views."""

    compute: Callable[[], Tensor]
    outcome: Outcome
    values: Tensor | None = None
    first_checksum: Tensor | None = None

    def follows_recipe(self) -> bool:
        if self.values is None:
            return True
        first = self.first_checksum  # Values may be changed in place.
        return first is not None and torch.equal(first, checksum(self.values))


class DeferredLogits(Tensor):
    """A tensor with the shape, type and autograd history of some logits, and no memory."""

    _recipe: Recipe
    _storage: _Storage
    _view: Callable[[Tensor], Tensor]  # From the storage's values to these.

    @staticmethod
    def __new__(
        cls: Any,
        meta: Tensor,
        recipe: Recipe,
        storage: _Storage,
        view: Callable[[Tensor], Tensor] = lambda values: values,
    ) -> "DeferredLogits":
        self: DeferredLogits = Tensor._make_wrapper_subclass(
            cls,
            meta.shape,
            strides=meta.stride(),
            storage_offset=meta.storage_offset(),
            dtype=meta.dtype,
            device=recipe.terms[0].weight.device,
        )
        self._recipe, self._storage, self._view = recipe, storage, view
        return self

    def operands(self, *, as_steps: bool = False) -> Operands | None:
        """Return the arguments for a fused op, or None if it would not match the real logits."""
        outcome = self._storage.outcome
        if not self._storage.follows_recipe():
            return None
        if self.requires_grad and (
            outcome.watched.is_set() or not _is_native(self.grad_fn, self.output_nr)
        ):
            return None
        for guard in outcome.guards:
            guard.unchanged()
        if (found := self._live_recipe().operands(as_steps=as_steps)) is None:
            return None
        if torch._C._autograd._top_saved_tensors_default_hooks(True):
            outcome.may_rerun = True
        for name, tensor in zip(found._fields, found[:3], strict=False):
            if tensor is not None and tensor.requires_grad:
                return found._replace(**{name: _Tie.apply(tensor, self)})  # type: ignore[no-untyped-call]
        return found

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func is F.cross_entropy and (loss := _cross_entropy(*args, **kwargs)) is not None:
                return loss
            if func is Tensor.retain_grad or (func is Tensor.register_hook and _reads(args[1])):
                args[0]._storage.outcome.watched.set()
            if func in (torch.autograd.grad, torch.autograd.backward):
                return _differentiate(func, args, kwargs)
            # A copy must outlive any change to the head. DDP makes one that only passes them on.
            if func in (Tensor.clone, torch.clone) and not _is_in_autograd_function():
                (args[0] if args else kwargs["input"])._compute("clone")
            if func == _SET_DATA:
                raise RuntimeError("surescore.patch's logits cannot be given new .data; use copy_")
            if func in _READERS:
                values = args[0]._compute(func.__name__).detach()
                return func(values.requires_grad_(args[0].requires_grad), *args[1:], **kwargs)
            return func(*args, **kwargs)

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_dispatch__(
        cls, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # Under inference mode, operations such as reshape arrive whole.
        if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if args and isinstance(args[0], cls):
            with torch._C.DisableTorchFunctionSubclass():
                result = args[0]._defer(op, args[1:], kwargs)
            if result is not None:
                return result
        name = op.overloadpacket.__name__
        if torch.Tag.inplace_view in op.tags:
            raise RuntimeError(
                f"surescore.patch's logits cannot be reshaped in place, by {name}; clone them first"
            )
        values, options = tree_map_only(cls, lambda one: one._compute(name), (args, kwargs))
        return op(*values, **options)

    def _live_recipe(self) -> Recipe:
        return self._recipe if self.requires_grad else self._recipe.detach()

    def _compute(self, purpose: str) -> Tensor:
        storage = self._storage
        with (
            torch.inference_mode(self.is_inference()),  # The values outlast the reader's mode.
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
        ):
            if storage.values is None:
                storage.outcome.computed_for = storage.outcome.computed_for or purpose
                storage.values = storage.compute()
                if storage.outcome.may_rerun:
                    storage.first_checksum = checksum(storage.values)
            return self._view(storage.values)

    def _defer(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor | None:
        others = [one for one in args if isinstance(one, DeferredLogits)]
        outcome = self._storage.outcome
        if any(x._storage.outcome is not outcome or x.shape != self.shape for x in others):
            return None
        if not all(x._storage.follows_recipe() for x in (self, *others)):
            return None
        if op is aten.index.Tensor:  # The caller may reuse its indices.
            args = tree_map_only(Tensor, Tensor.clone, args)
        recipes = tree_map_only(DeferredLogits, DeferredLogits._live_recipe, args)
        recipe = self._live_recipe().after(op, self, recipes, kwargs)
        if recipe is None:
            return None
        if op is aten.index.Tensor and recipe.rows is not None:  # A mask's shape is in its values.
            meta = _meta(self).new_empty(*recipe.rows.shape, self.shape[-1])
        else:
            options = {name: value for name, value in kwargs.items() if name != "device"}
            meta = op(*tree_map_only(Tensor, _meta, (self, *args)), **options)
        if op.is_view:
            view = self._view
            with torch.inference_mode(self.is_inference()):
                return DeferredLogits(meta, recipe, self._storage, lambda x: op(view(x), *args))
        sources = [_source(one, outcome) for one in (self, *args)]
        storage = _Storage(lambda: op(*(get() for get in sources), **kwargs), outcome)
        return DeferredLogits(meta, recipe, storage)


def linear(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, outcome: Outcome | None
) -> Tensor:
    """Return ``F.linear`` of tensors of one type, as `dtype`. With an outcome, it is deferred."""
    logits: Tensor = _DeferredLinear.apply(hidden, weight, bias, dtype, outcome)  # type: ignore[no-untyped-call]
    return logits


def _product(hidden: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    if dtype == hidden.dtype:
        return F.linear(hidden, weight, bias)
    logits = hidden.new_empty(*hidden.shape[:-1], len(weight), dtype=dtype)
    multiply(
        hidden.detach().reshape(-1, hidden.shape[-1]), weight.detach(), logits.view(-1, len(weight))
    )
    return logits if bias is None else logits.add_(bias)


def _is_in_autograd_function() -> bool:
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def _differentiate(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call autograd, while watching the logits that it is to differentiate at."""
    inputs = tree_leaves(kwargs.get("inputs") if func is torch.autograd.backward else args[1])
    events = [x._storage.outcome.watched for x in inputs if isinstance(x, DeferredLogits)]
    events = [event for event in events if not event.is_set()]
    try:
        for event in events:
            event.set()
        return func(*args, **kwargs)
    finally:
        for event in events:
            event.clear()


def _is_native(node: Any, output: int) -> bool:
    """Tell whether a node's output came from the head through torch's own derivatives alone."""
    if node is None or isinstance(node, _DeferredLinear._backward_cls):
        return node is not None
    if node.name() == "_DDPSinkBackward":  # It hands each of a model's outputs straight through.
        return _is_native(*node.next_functions[output])
    edges = [edge for edge in node.next_functions if edge[0] is not None]
    if node.name() == "AddBackward0":  # A bias stays an operand, with a graph of its own.
        edges[1:] = [(x, n) for x, n in edges[1:] if len(x._input_metadata[n].shape) > 1]
    is_custom = isinstance(node, BackwardCFunction)
    return not is_custom and bool(edges) and all(_is_native(*edge) for edge in edges)


def _reads(hook: Any) -> bool:
    """Tell whether a hook may read its gradient. FSDP's only note that the backward has begun."""
    return not str(getattr(hook, "func", hook).__module__).startswith("torch.distributed.")


def _meta(tensor: Tensor) -> Tensor:
    empty = torch.empty(0, dtype=tensor.dtype, device="meta")
    return empty.set_(
        empty.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def _source(argument: Any, outcome: Outcome) -> Callable[[], Any]:
    """Return a way to an argument's present value, which keeps no logits alive."""
    if isinstance(argument, DeferredLogits):
        compute, view = argument._storage.compute, argument._view
        return lambda: view(compute())
    if not isinstance(argument, Tensor) or not argument.is_floating_point():
        return lambda: argument
    outcome.guards.append(guard := Guard(argument))
    if outcome.is_sealed:
        guard.seal()
    return guard.unchanged


def _cross_entropy(
    input: Any,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Any = "mean",
    label_smoothing: float = 0.0,
    **deprecated: object,
) -> Tensor | None:
    """Return ``F.cross_entropy``, or None if the fused op does not cover the call."""
    is_covered = (
        isinstance(input, DeferredLogits)
        and input.ndim == 2
        and target.dtype == torch.int64
        and all(option is None for option in (weight, *deprecated.values()))
    )
    if not is_covered:
        return None
    loss: Tensor | None = deferred_cross_entropy(
        input, target, reduction, ignore_index, label_smoothing
    )
    if loss is None:
        return None
    if input._storage.outcome.has_gaps and reduction != "none":
        head = input._recipe.detach().operands()
        if head is not None and (~head.hidden.any(-1) & (target != ignore_index)).any():
            raise RuntimeError(
                "this loss has targets at masked positions, which surescore.patch did not run. "
                "Set those targets to -100, pass labels= to the model, or pass share_tokens=False"
            )
    dtype = input.dtype
    if torch.is_autocast_enabled(input.device.type):
        dtype = torch.promote_types(dtype, torch.float32)
    if reduction == "mean":  # torch's mean over no positions is NaN, with zero gradients.
        loss = loss.where((target != ignore_index).any(), math.nan)
    return loss.to(dtype)


class _DeferredLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        dtype: torch.dtype,
        outcome: Outcome | None,
    ) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(hidden, weight)
        if outcome is None:
            return _product(hidden, weight, bias, dtype)
        x, w, b = (_source(tensor, outcome) for tensor in (hidden, weight, bias))
        return DeferredLogits(
            hidden.new_empty(*hidden.shape[:-1], len(weight), dtype=dtype, device="meta"),
            Recipe.of_linear(hidden, weight, bias, dtype),
            _Storage(lambda: _product(x(), w(), b(), dtype), outcome),
        )

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if upstream is None:  # Only fused ops used the logits.
            return (None,) * 5
        hidden, weight = ctx.saved_tensors
        rows, needs_grad = upstream.reshape(-1, len(weight)).to(weight.dtype), ctx.needs_input_grad
        return (
            (rows @ weight).view_as(hidden) if needs_grad[0] else None,
            rows.T @ hidden.reshape(-1, hidden.shape[-1]) if needs_grad[1] else None,
            rows.sum(0) if needs_grad[2] else None,
            None,
            None,
        )


class _Tie(torch.autograd.Function):
    """Keeps the logits in a fused op's graph, though no gradient passes through them.

    FSDP and DDP start their part of the backward pass from hooks on a module's outputs.
    """

    @staticmethod
    def forward(ctx: Any, operand: Tensor, logits: DeferredLogits) -> Tensor:
        ctx.watched = logits._storage.outcome.watched  # The outcome would keep the weights alive.
        return operand.view_as(operand)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if ctx.watched.is_set():
            raise RuntimeError(
                "surescore.patch fused this loss, so no gradient passes through its logits. To see "
                "one, call the model without labels, and logits.retain_grad() before the loss."
            )
        return upstream, None
