"""What a call computes, and how a head spends memory so as to do no product twice."""

from collections.abc import Sequence
from typing import NamedTuple

from surescore._base.arrays import AnyArray, result_dtype
from surescore.logprobs._backends import uses_core
from surescore.logprobs._measures import MEASURES, Measure
from surescore.logprobs._rounding import parse
from surescore.logprobs._summary import SummaryRequest


class LogitSource(NamedTuple):
    """One model's logits, or else its head and hidden states, ``[positions, depth]``.

    The gradients of these three, and whether each is needed, are held in the same shape.
    """

    values: AnyArray
    weight: AnyArray
    bias: AnyArray


class Job(NamedTuple):
    kind: str
    request: SummaryRequest
    parameters: tuple[float, ...] = ()
    reduction: str = "none"
    budget: int | None = None
    roundings: tuple[str, str] = ("", "")  # Each head's `Rounding` as text, if it has one.
    is_all_live: bool = False  # Whether it is known that no position is ignored.

    def measure(self) -> Measure:
        return MEASURES[self.kind](self.request, *self.parameters)

    def logits_dtypes(self, models: Sequence[LogitSource]) -> list[str]:
        """Name the type in which each head's logits are held."""
        pairs = zip(map(parse, self.roundings), models, strict=False)
        return [result_dtype(model.values) if how is None else how.dtype for how, model in pairs]


class Call(NamedTuple):
    """All that the forward and the backward pass of an op are given.

    Attributes:
        models: One, or two for a divergence.
        keys: Each position's targets.
        factors: Each position's weight, or None.
        needs_grad: For each model, which of its arrays need a gradient.
    """

    models: Sequence[LogitSource]
    keys: AnyArray
    factors: AnyArray
    job: Job
    needs_grad: Sequence[LogitSource]

    def needed(self, models: Sequence[LogitSource]) -> list[AnyArray]:
        """List those of the models' arrays, or of their gradients, that `needs_grad` marks."""
        return [
            array
            for model, needs in zip(models, self.needs_grad, strict=True)
            for array, is_needed in zip(model, needs, strict=True)
            if is_needed
        ]


NO_GRADIENTS = LogitSource(False, False, False)


class Sizes(NamedTuple):
    budget: int  # The default, in bytes.
    strip_rows: int  # Enough rows for a product to run at full speed,
    gradient_strip_rows: int  # and for one that adds to the whole gradient of the weight.
    slab_logits: int


CPU = Sizes(200 << 20, 256, 768, 1 << 22)
DEVICE = Sizes(1 << 30, 2048, 4096, 1 << 27)
# In thinner strips, reading the weight takes longer than multiplying by it.
LEAST_ROWS = 16
_LEAST_SLAB_LOGITS = 1 << 20
_BYTES = {"float64": 8, "float32": 4, "bfloat16": 2, "float16": 2}


class HeadPlan(NamedTuple):
    """Logits are made in strips of whole rows, and their gradient in slabs of tokens.

    A plan is *early* if the forward pass finds the gradients, and the backward pass only scales
    them. Otherwise the logits of the first `kept_rows` are kept, and the rest are made again.
    """

    early: bool
    kept_rows: int
    strip_rows: int
    slab_logits: int
    is_tight: bool


def plan_for(call: Call) -> HeadPlan:
    """Decide from shapes alone, so that both passes and the compiler decide alike."""
    models, job, needs_grad = call.models, call.job, call.needs_grad
    hidden, weight, _ = models[0]
    has_backward = any(map(any, needs_grad))
    sizes = CPU if uses_core(hidden) else DEVICE
    row_bytes = weight.shape[0] * sum(_BYTES[dtype] for dtype in job.logits_dtypes(models))
    budget = sizes.budget if job.budget is None else job.budget
    # A device's slabs are large, so they count against the budget.
    slab_bytes = budget // 4 if has_backward and not uses_core(hidden) else 0
    room = (budget - slab_bytes) // row_bytes
    is_tight, rows = bool(room < LEAST_ROWS), hidden.shape[0]
    early, kept_rows = False, 0
    if has_backward and not is_tight:
        if job.kind in ("chosen", "top_k") or job.request.vocabulary != weight.shape[0]:
            pass  # A position has several values, or one that other ranks have a part in.
        elif not any(needs.weight or needs.bias for needs in needs_grad):
            # Each position's gradient is its own, so it can be scaled later by any amount. Kept
            # logits are better only where they also serve a gradient of the details.
            early = not job.request.details or bool(rows > room)
        elif job.reduction != "none":
            # Summing early takes a strip and a float32 copy of the weight's gradient. Keeping
            # every row may take less.
            pairs = zip(models, needs_grad, strict=True)
            depth = sum(model.weight.shape[1] for model, needs in pairs if needs.weight)
            sums_bytes = depth * weight.shape[0] * _BYTES[result_dtype(hidden)]
            sums_rows = sums_bytes // row_bytes
            # The default budget may be exceeded to save a product.
            if job.budget is None:
                early = bool(rows > max(room, min(room, sizes.gradient_strip_rows) + sums_rows))
                kept_rows = rows
            elif early := bool(rows > room >= sums_rows + LEAST_ROWS):
                room -= sums_rows
        kept_rows = 0 if early else kept_rows or min(rows, room)
    slab_logits = sizes.slab_logits
    if not uses_core(hidden):
        # Keeping so few rows saves less time than spending their memory on wider slabs.
        if not early and 8 * kept_rows < rows:
            kept_rows, slab_bytes = 0, budget
        # Each logit of a slab has a gradient too.
        logit_bytes = 2 * len(models) * _BYTES[result_dtype(hidden)]
        slab_logits = min(slab_logits, max(slab_bytes // logit_bytes, _LEAST_SLAB_LOGITS))
    most = sizes.gradient_strip_rows if early else sizes.strip_rows
    return HeadPlan(early, kept_rows, min(most, max(room, LEAST_ROWS)), slab_logits, is_tight)
