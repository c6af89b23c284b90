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
    compiled = torch.compile(eager, dynamic=False)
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
            Peer("`torch.compile`", lambda: compiled(hidden, weight, targets)),
            Peer("the bare matmul", lambda: hidden @ weight.T, speedup=1 / 1.1, is_rival=False),
        ],
        limits.arithmetic(PRODUCT),
        repeats=9,
    )

    sparse = targets.masked_fill(torch.arange(ROWS) % 4 > 0, -100)
    yield Row(
        "`linear_logprobs`, 75% of targets ignored",
        lambda: surescore.linear_logprobs(hidden, weight, sparse),
        [
            Peer("eager torch", lambda: eager(hidden, weight, sparse), speedup=4),
            Peer("`torch.compile`", lambda: compiled(hidden, weight, sparse)),
        ],
        limits.arithmetic(PRODUCT / 4),
        repeats=9,
    )

    leaves = [tensor.detach().requires_grad_() for tensor in (hidden, weight)]

    factors = torch.randn(ROWS)

    def backward_row(
        work: str, ours: Work, theirs: Callable[..., Tensor], products: int, *others: Peer
    ) -> Row:
        def step(loss: Work) -> Work:
            return lambda: torch.autograd.grad(loss(), leaves)

        peers = [
            Peer("eager torch", step(lambda: theirs(eager)), speedup=1, memory=0.25),
            Peer("`torch.compile`", step(lambda: theirs(compiled))),
            *others,
        ]
        kept, limit = hidden.nbytes + weight.nbytes, limits.arithmetic(products * PRODUCT)
        return Row(work, step(ours), peers, limit, kept_bytes=kept)

    def fused(**options: object) -> Tensor:
        return surescore.linear_cross_entropy(*leaves, targets, **options)

    def torch_fused(options: object) -> object:
        return torch.autograd.grad(
            F.linear_cross_entropy(*leaves, targets, options=options), leaves
        )

    yield backward_row(
        f"`linear_cross_entropy` forward and backward, {SIZE}",
        fused,
        lambda form: form(*leaves, targets, "mean"),
        3,
        Peer("chunked `F.linear_cross_entropy`", chunked(torch_fused)),
    )
    yield backward_row(
        "`linear_cross_entropy` forward and backward, with `position_weights`",
        lambda: fused(reduction="sum", position_weights=factors),
        lambda form: form(*leaves, targets) @ factors,
        3,
    )
    yield backward_row(
        '`linear_cross_entropy` forward and backward, weighting `reduction="none"` afterwards',
        lambda: fused(reduction="none") @ factors,
        lambda form: form(*leaves, targets) @ factors,
        4,
    )
