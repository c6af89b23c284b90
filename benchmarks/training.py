"""The fused head, beside a plain head and torch's chunked one."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import surescore
from benchmarks import limits
from benchmarks.harness import Peer, Row, Work, fastest

TITLE = "The fused head"
ROWS, DEPTH, VOCABULARY = 2048, 768, 50_257
SIZE = "2,048 x 768 x 50,257"
PRODUCT = ROWS * DEPTH * VOCABULARY


def eager(hidden: Tensor, weight: Tensor, targets: Tensor, reduction: str = "none") -> Tensor:
    return F.cross_entropy(hidden @ weight.T, targets, reduction=reduction)


def chunked(call: Callable[[object], object]) -> Work:
    """Run torch's own fused op at its best chunk size."""
    choices = [
        torch.nn.LinearCrossEntropyOptions(batch_chunk_size=size, chunking_method=None)
        for size in (256, 1024)
    ]
    return fastest(lambda options=options: call(options) for options in choices)


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    torch.set_num_threads(surescore.get_num_threads())
    hidden, weight = torch.randn(ROWS, DEPTH), torch.randn(VOCABULARY, DEPTH).mul_(0.1)
    targets = torch.randint(VOCABULARY, (ROWS,))
    yield Row(
        f"`linear_logprobs`, {SIZE}",
        lambda: surescore.linear_logprobs(hidden, weight, targets),
        [
            Peer("eager torch", lambda: eager(hidden, weight, targets), speedup=1.4, memory=0.1),
            Peer(
                "chunked `F.linear_cross_entropy`",
                chunked(lambda o: F.linear_cross_entropy(hidden, weight, targets, options=o)),
                speedup=1,
            ),
            Peer("the bare matmul", lambda: hidden @ weight.T, speedup=1 / 1.1, is_rival=False),
        ],
        limits.arithmetic(PRODUCT),
        repeats=3,
    )

    sparse = targets.masked_fill(torch.arange(ROWS) % 4 > 0, -100)
    yield Row(
        "the same, 75% of targets ignored",
        lambda: surescore.linear_logprobs(hidden, weight, sparse),
        [Peer("eager torch", lambda: eager(hidden, weight, sparse), speedup=4)],
        limits.arithmetic(PRODUCT / 4),
        repeats=3,
    )

    leaves = [tensor.detach().requires_grad_() for tensor in (hidden, weight)]

    factors = torch.randn(ROWS)

    def backward_row(work: str, ours: Work, theirs: Work, products: int, *others: Peer) -> Row:
        def step(loss: Work) -> Work:
            return lambda: torch.autograd.grad(loss(), leaves)

        peers = [Peer("eager torch", step(theirs), speedup=1, memory=0.25), *others]
        kept, limit = hidden.nbytes + weight.nbytes, limits.arithmetic(products * PRODUCT)
        return Row(work, step(ours), peers, limit, repeats=3, kept_bytes=kept)

    def fused(**options: object) -> Tensor:
        return surescore.linear_cross_entropy(*leaves, targets, **options)

    def torch_fused(options: object) -> object:
        return torch.autograd.grad(
            F.linear_cross_entropy(*leaves, targets, options=options), leaves
        )

    yield backward_row(
        f"`linear_cross_entropy` forward and backward, {SIZE}",
        fused,
        lambda: eager(*leaves, targets, "mean"),
        3,
        Peer("chunked `F.linear_cross_entropy`", chunked(torch_fused)),
    )
    yield backward_row(
        "the same, with `position_weights`",
        lambda: fused(reduction="sum", position_weights=factors),
        lambda: eager(*leaves, targets) @ factors,
        3,
    )
    yield backward_row(
        'the same, weighting the result of `reduction="none"`',
        lambda: fused(reduction="none") @ factors,
        lambda: eager(*leaves, targets) @ factors,
        4,
    )
