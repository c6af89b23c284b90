"""The Triton kernels beside their peers. Without a GPU there are no rows."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import surescore
from benchmarks.harness import Peer, Row, Work, fastest
from benchmarks.logprobs import by_cross_entropy, by_gather

TITLE = "GPU"
VOCABULARY = 128_256
HALF = {"device": "cuda", "dtype": torch.bfloat16}


def logits_row() -> Row:
    from liger_kernel.transformers.functional import liger_cross_entropy

    logits = torch.randn(16_384, VOCABULARY, **HALF).mul_(3)
    targets, copy = (
        torch.randint(VOCABULARY, (16_384,), device="cuda"),
        torch.empty_like(logits[:8192]),
    )
    forms = [torch.compile(form, dynamic=False) for form in (by_cross_entropy, by_gather)]
    return Row(
        "`token_logprobs`, 16,384 x 128,256, bfloat16",
        lambda: surescore.token_logprobs(logits, targets),
        [
            Peer(
                "a copy that moves as many bytes",
                lambda: copy.copy_(logits[:8192]),
                speedup=0.9,
                is_rival=False,
            ),
            Peer(
                "Liger", lambda: liger_cross_entropy(logits, targets, reduction="none"), speedup=1
            ),
            Peer(
                "`torch.compile`",
                fastest((lambda f=f: f(logits, targets) for f in forms), gpu=True),
                speedup=1,
            ),
        ],
        calls=20,
        gpu=True,
    )


def head_rows() -> Iterator[Row]:
    from cut_cross_entropy import linear_cross_entropy as cut_cross_entropy
    from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

    leaves = [torch.randn(8192, 4096, **HALF), torch.randn(VOCABULARY, 4096, **HALF).mul_(0.04)]
    targets = torch.randint(VOCABULARY, (8192,), device="cuda")
    compiled = torch.compile(lambda h, w, t: F.cross_entropy((h @ w.T).float(), t), dynamic=False)

    def forward(loss: Callable[..., Tensor]) -> Work:
        return lambda: loss(*(leaf.detach() for leaf in leaves), targets)

    def both_passes(loss: Callable[..., Tensor]) -> Work:
        return lambda: loss(
            *(leaf.detach().requires_grad_() for leaf in leaves), targets
        ).backward()

    for passes, run in (("forward", forward), ("forward and backward", both_passes)):
        peers = [
            Peer("Liger", run(liger_fused_linear_cross_entropy), speedup=1, memory=1),
            Peer("Cut Cross-Entropy", run(cut_cross_entropy), speedup=1),
            Peer("`torch.compile`", run(compiled), speedup=1),
        ]
        work = f"`linear_cross_entropy` {passes}, 8,192 x 4,096 x 128,256, bfloat16"
        yield Row(work, run(surescore.linear_cross_entropy), peers, calls=3, gpu=True)


def bootstrap_row() -> Row:
    scores = torch.randn(10**6, device="cuda")

    def by_gather(batch: int) -> Work:
        def means() -> Tensor:
            drawn = torch.randint(
                len(scores), (batch, len(scores)), device="cuda", dtype=torch.int32
            )
            return scores[drawn].mean(1)

        return lambda: torch.cat([means() for _ in range(10_000 // batch)])

    return Row(
        "bootstrap of a mean, n = 10^6, 10,000 resamples",
        lambda: surescore.bootstrap(scores, n_resamples=10_000, method="percentile", rng=0),
        [
            Peer(
                "torch `randint` and gather",
                fastest(map(by_gather, (10, 100)), gpu=True),
                speedup=20,
            )
        ],
        gpu=True,
    )


def rows() -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("No GPU was found, so nothing is measured.")
        return
    torch.manual_seed(0)
    yield logits_row()
    yield from head_rows()
    yield bootstrap_row()
