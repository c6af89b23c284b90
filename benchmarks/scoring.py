"""Scoring real models, beside lm-eval's Hugging Face back end.

Both sides get the same requests as text, and the same loaded model. The text is Python's
documentation, cut to the shape of ARC-Easy: questions of about 27 tokens, and answers of about 5.
lm-eval shares no work between questions, so it gets only the first few, and its time is scaled up
by the tokens. Documents are also timed in a plain loop over ``model(ids)``.
"""

import functools
import random
import re
from collections.abc import Iterator
from pydoc_data.topics import topics

import numpy as np
import torch
import torch.nn.functional as F
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks import limits
from benchmarks.harness import Limit, Peer, Row, seconds_for
from surescore._base.threads import instruction_set
from surescore.integrations.lm_eval import SurescoreLM

TITLE = "Scoring a model"
MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")
WINDOW = 1024
N_CHOICES = 4
TOLERANCE = 1e-3
WORDS = re.findall(r"\b[a-z]+\b", " ".join(page for _, page in sorted(topics.items())))


def questions(count: int, shots: int) -> list[tuple[str, ...]]:
    rng = random.Random(0)

    def phrase(least: int, most: int) -> str:
        start = rng.randrange(len(WORDS) - most)
        return " ".join(WORDS[start : start + rng.randint(least, most)])

    def question() -> str:
        return f"Question: {phrase(12, 30)}?\nAnswer:"

    prefix = "".join(f"{question()} {phrase(2, 8)}\n\n" for _ in range(shots))
    contexts = [prefix + question() for _ in range(count)]
    return [(context, " " + phrase(2, 8)) for context in contexts for _ in range(N_CHOICES)]


def documents(count: int, n_words: int = 970) -> list[tuple[str, ...]]:
    """By default, each all but fills one window."""
    return [(" ".join(WORDS[start : start + n_words]),) for start in range(0, 5000 * count, 5000)]


@functools.lru_cache(maxsize=1)
def back_ends(name: str, dtype: str = "float32") -> tuple[SurescoreLM, HFLM]:
    theirs = HFLM(name, device="cpu", dtype=dtype, max_length=WINDOW)
    return SurescoreLM(theirs.model, tokenizer=theirs.tokenizer, max_length=WINDOW), theirs


def check_agreement(ours: list[object], theirs: list[object], dtype: str) -> None:
    found, expected = np.array(ours[: len(theirs)]), np.array(theirs)
    if found.ndim == 1:  # lm-eval's float32 softmax is off by about 2e-5 on each token.
        np.testing.assert_allclose(found, expected, rtol=2e-5 if dtype == "float32" else 2e-2)
        return
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)
    picks = (side[:, 0].reshape(-1, N_CHOICES).argmax(1) for side in (found, expected))
    np.testing.assert_array_equal(*picks)


@torch.inference_mode()
def plain_loop(back_end: HFLM, texts: list[tuple[str, ...]]) -> list[object]:
    sums: list[object] = []
    for (text,) in texts:
        ids = torch.tensor([back_end.prefix_token_id, *back_end.tok_encode(text)])
        logits = back_end.model(ids[None, :-1], use_cache=False).logits[0]
        sums.append(-F.cross_entropy(logits.float(), ids[1:], reduction="sum").item())
    return sums


def least_work(name: str, texts: list[tuple[str, ...]], dtype: str) -> Limit:
    """One product with each weight for each distinct prefix, leaving out attention."""
    back_end = back_ends(name, dtype)[1]
    prefixes, scored = set(), set()
    for *context, continuation in texts:
        tokens = (None,) * (not context) + tuple(
            back_end.tok_encode("".join(context) + continuation)
        )
        first = len(back_end.tok_encode(context[0])) if context else 1
        prefixes.update(tokens[:end] for end in range(1, len(tokens)))
        scored.update(tokens[:end] for end in range(first, len(tokens)))
    body = back_end.model.num_parameters(exclude_embeddings=True)
    head = back_end.model.get_output_embeddings().weight.numel()
    return limits.arithmetic(
        len(prefixes) * body + len(scored) * head,
        bits=16 if dtype == "bfloat16" else 32,
        share=0.65 if len(texts[0]) == 1 else None,
    )


def row(
    name: str,
    work: str,
    texts: list[tuple[str, ...]],
    batch_sizes: tuple[int, ...],
    *,
    n_theirs: int | None = None,
    dtype: str = "float32",
    **targets: float,
) -> Row:
    method = "loglikelihood" if len(texts[0]) == 2 else "loglikelihood_rolling"
    requests = [Instance(method, {}, arguments, 0) for arguments in texts]
    lengths = [len(back_ends(name, dtype)[1].tok_encode("".join(parts))) for parts in texts]

    def ours() -> list[object]:
        return getattr(back_ends(name, dtype)[0], method)(requests, disable_tqdm=True)

    def theirs(batch_size: int) -> list[object]:
        back_end = back_ends(name, dtype)[1]
        back_end.batch_size_per_gpu = batch_size
        return getattr(back_end, method)(requests[:n_theirs], disable_tqdm=True)

    expected = functools.cache(ours)

    # A run takes seconds, so each size is tried once, where `fastest` would try it three times.
    @functools.cache
    def best_batch_size() -> int:
        expected()  # Outside the timings.
        seconds = {
            size: seconds_for(lambda size=size: check_agreement(expected(), theirs(size), dtype))
            for size in batch_sizes
        }
        return min(seconds, key=seconds.get)

    scale = sum(lengths) / sum(lengths[:n_theirs])
    peers = [Peer("lm-eval", lambda: theirs(best_batch_size()), scale=scale, **targets)]
    if method == "loglikelihood_rolling":

        def loop() -> None:
            found = plain_loop(back_ends(name, dtype)[1], texts)
            check_agreement(expected(), found, dtype)

        peers.append(Peer("a plain loop", loop, speedup=targets["speedup"]))
    limit = least_work(name, texts, dtype)
    return Row(f"{name.partition('/')[2]}, {work}", ours, peers, limit, repeats=3)


def rows() -> Iterator[Row]:
    zero_shot = 4.5 if instruction_set() == "avx2" else 6
    for name in MODELS:
        work = "32 questions, zero-shot"
        yield row(name, work, questions(32, 0), (8, 16, 32), n_theirs=32, speedup=zero_shot)
        work = "32 questions, five-shot"
        yield row(name, work, questions(32, 5), (2, 4, 8), n_theirs=8, speedup=15)
        work = "2 documents of 1,000 tokens, float32"
        yield row(name, work, documents(2), (1, 2), speedup=1.5, memory=0.5)
    work = "a document of 500 tokens, bfloat16"  # lm-eval can take 16 s for 1,000.
    yield row(MODELS[1], work, documents(1, 485), (1,), dtype="bfloat16", speedup=1.5, memory=0.5)
