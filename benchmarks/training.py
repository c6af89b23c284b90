"""The fused head, beside a plain head as trainers write it, eager and compiled."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import surescore
from benchmarks import limits
from benchmarks.harness import Peer, Row, Work, fastest, seconds_for

TITLE = "The fused head"
SHAPES = ((2048, 896, 49_152), (512, 4096, 128_256))
DTYPES = (torch.bfloat16, torch.float32)


class Case(NamedTuple):
    name: str
    products: int
    trained: int  # How many of the hidden states and the weight take a gradient.
    reduction: str
    eager: float  # The targets: two speed-ups, a share of the limit, and one of eager's memory.
    compiled: float
    of_limit: float | None
    memory: float


CASES = (
    Case("forward", 1, 0, "none", 1.5, 1.2, 0.85, 0.1),
    Case("mean loss with gradients", 3, 2, "mean", 1.4, 1.2, 0.8, 0.25),
    Case("frozen head, weighted afterwards", 2, 1, "none", 1.4, 1.2, 0.8, 0.25),
    Case("trainable head, weighted afterwards", 3, 2, "none", 1.1, 1, None, 0.25),
)


def eager(hidden: Tensor, weight: Tensor, targets: Tensor, reduction: str) -> Tensor:
    return F.cross_entropy((hidden @ weight.T).float(), targets, reduction=reduction)


def eager_kl(*heads: Tensor, reduction: str) -> Tensor:
    log_p, log_q = ((h @ w.T).float().log_softmax(-1) for h, w in (heads[:2], heads[2:]))
    terms = F.kl_div(log_q, log_p, log_target=True, reduction="none").sum(-1)
    return terms.mean() if reduction == "mean" else terms


@cache
def _head(shape: tuple[int, int, int], dtype: torch.dtype, seed: int) -> tuple[Tensor, ...]:
    (rows, depth, vocabulary), rng = shape, torch.Generator().manual_seed(seed)
    hidden = torch.randn(rows, depth, generator=rng).to(dtype)
    weight = torch.empty(vocabulary, depth, dtype=dtype).normal_(0, 3 / depth**0.5, generator=rng)
    return hidden, weight, torch.randint(vocabulary, (rows,), generator=rng)


@cache
def _is_slow_in_torch(dtype: torch.dtype) -> bool:
    square = torch.randn(512, 512)
    own, usual = (
        min(seconds_for(partial(torch.mm, x, x)) for _ in range(3))
        for x in (square.to(dtype), square)
    )
    return own > 10 * usual


def _peers_part(weight: Tensor) -> Tensor:
    """Return the tokens that peers are timed on. Without a fast product, all would take hours."""
    return weight[:1024] if _is_slow_in_torch(weight.dtype) else weight


def _step(loss: Callable[..., Tensor], inputs: Sequence[Tensor], trained: Sequence[int]) -> Work:
    """Return a call of the loss, with the gradients of some inputs under unequal weights."""
    inputs = [x.detach().requires_grad_(place in trained) for place, x in enumerate(inputs)]
    leaves, factors = [inputs[place] for place in trained], torch.randn(len(inputs[0]))

    def step() -> object:
        values = loss(*inputs)
        return leaves and torch.autograd.grad(values @ factors if values.ndim else values, leaves)

    return step


def _gradient_bytes(inputs: Sequence[Tensor], trained: Sequence[int]) -> int:
    return sum(inputs[place].nbytes for place in trained)


def _describe(shape: Sequence[int], dtype: torch.dtype) -> str:
    return f"{' x '.join(f'{size:,}' for size in shape)}, {str(dtype).removeprefix('torch.')}"


def head_row(case: Case, shape: tuple[int, int, int], dtype: torch.dtype) -> Row:
    hidden, weight, targets = inputs = _head(shape, dtype, 0)
    part, trained = _peers_part(weight), range(case.trained)
    scale = len(weight) / len(part)
    theirs = (hidden, part, targets % len(part))
    plain = partial(eager, reduction=case.reduction)
    torch.compiler.reset()  # Past a few shapes, it would give up compiling.
    compiled = torch.compile(plain, dynamic=False)
    # With few positions, eager torch's logits are gone before it has the weight's gradient.
    is_wide = shape == SHAPES[1] and case.reduction == "mean"
    speedup, memory = (1.3, 1.0) if is_wide else (case.eager, case.memory)
    peers = [
        Peer(
            "eager torch",
            _step(plain, theirs, trained),
            speedup,
            memory if scale == 1 else None,
            scale,
        ),
        Peer("`torch.compile`", _step(compiled, theirs, trained), case.compiled, scale=scale),
    ]
    if shape == SHAPES[0] and case.reduction == "mean":
        chunkings = (
            torch.nn.LinearCrossEntropyOptions(batch_chunk_size=size, chunking_method=None)
            for size in (256, 1024)
        )
        ways = (partial(F.linear_cross_entropy, options=chunking) for chunking in chunkings)
        run = fastest(_step(way, inputs, trained) for way in ways)
        peers.append(Peer("chunked `F.linear_cross_entropy`", run))
        forward = _step(surescore.linear_cross_entropy, inputs, ())
        peers.append(Peer("our forward pass", forward, speedup=1 / 3.2, is_rival=False))
    multiply_adds = case.products * len(hidden) * weight.numel()
    return Row(
        f"{case.name}, {_describe(shape, dtype)}",
        _step(partial(surescore.linear_cross_entropy, reduction=case.reduction), inputs, trained),
        peers,
        limits.arithmetic(multiply_adds, bits=8 * dtype.itemsize, share=case.of_limit),
        repeats=7 if shape == SHAPES[0] else 3,
        kept_bytes=_gradient_bytes(inputs, trained),
    )


def ignored_row() -> Row:
    hidden, weight, targets = _head(SHAPES[0], torch.float32, 0)
    inputs = (hidden, weight, targets.masked_fill(torch.arange(len(targets)) % 4 > 0, -100))
    compiled = torch.compile(eager, dynamic=False)
    return Row(
        f"forward, 75% of targets ignored, {_describe(SHAPES[0], torch.float32)}",
        lambda: surescore.linear_logprobs(*inputs),
        [
            Peer("eager torch", lambda: eager(*inputs, "none"), speedup=4),
            Peer("`torch.compile`", lambda: compiled(*inputs, "none")),
        ],
        limits.arithmetic(len(hidden) * weight.numel() / 4),
    )


def distillation_row(dtype: torch.dtype, reduction: str) -> Row:
    """The teacher is frozen, and the student's hidden states and weight are trained."""
    inputs = (*_head(SHAPES[0], dtype, 1)[:2], *_head(SHAPES[0], dtype, 0)[:2])
    theirs = [_peers_part(x) if place % 2 else x for place, x in enumerate(inputs)]
    scale, trained = len(inputs[1]) / len(theirs[1]), (2, 3)
    plain = _step(partial(eager_kl, reduction=reduction), theirs, trained)
    how = "mean with gradients" if reduction == "mean" else "weighted afterwards"
    return Row(
        f"`linear_kl`, {how}, {_describe(SHAPES[0], dtype)}",
        _step(partial(surescore.linear_kl, reduction=reduction), inputs, trained),
        [Peer("eager torch", plain, 1.5, 0.2 if scale == 1 else None, scale)],
        limits.arithmetic(4 * len(inputs[0]) * inputs[1].numel(), bits=8 * dtype.itemsize),
        repeats=3,
        kept_bytes=_gradient_bytes(inputs, trained),
    )


def support_row() -> Row:
    """Forward and backward over 64 given tokens, beside our own pass over all of them."""

    @cache
    def inputs() -> tuple[torch.Tensor, ...]:
        hidden, weight = (torch.randn(n, 2048).div_(7).requires_grad_() for n in (2048, 128_256))
        return hidden, weight, torch.randint(128_256, (2048, 64))

    def run(is_supported: bool) -> object:
        hidden, weight, ids = inputs()
        support = ids if is_supported else None
        logprobs = surescore.linear_logprobs(hidden, weight, ids[:, 0], support=support)
        return torch.autograd.grad(logprobs.sum(), (hidden, weight))

    work = "`linear_logprobs` with a support of 64, N = 2,048, D = 2,048, V = 128,256, float32"
    whole = Peer("the whole head", lambda: run(False), speedup=10, is_rival=False)
    return Row(work, lambda: run(True), [whole], repeats=1, kept_bytes=128_256 * 2048 * 4)


def rows() -> Iterator[Row]:
    torch.set_num_threads(surescore.get_num_threads())
    for shape in SHAPES:
        for dtype in DTYPES:
            yield from (head_row(case, shape, dtype) for case in CASES)
        _head.cache_clear()
    yield ignored_row()
    yield support_row()
    yield from (distillation_row(dtype, "mean") for dtype in DTYPES)
    yield distillation_row(torch.float32, "none")
