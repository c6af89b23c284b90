"""Scoring real models, beside lm-eval's Hugging Face back end.

Both sides get the same requests as text, and the same loaded float32 model. The text is Python's
documentation, cut to the shape of ARC-Easy: questions of about 27 tokens, and answers of about 5.
"""

import functools
import random
import re
from collections.abc import Iterator
from pydoc_data.topics import topics

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks import limits
from benchmarks.harness import Limit, Peer, Row, seconds_for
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


def documents(count: int) -> list[tuple[str, ...]]:
    """Each all but fills one window."""
    return [(" ".join(WORDS[start : start + 970]),) for start in range(0, 5000 * count, 5000)]


@functools.lru_cache(maxsize=1)
def back_ends(name: str) -> tuple[SurescoreLM, HFLM]:
    theirs = HFLM(name, device="cpu", dtype="float32", max_length=WINDOW)
    return SurescoreLM(theirs.model, tokenizer=theirs.tokenizer, max_length=WINDOW), theirs


def check_agreement(ours: list[object], theirs: list[object]) -> None:
    found, expected = np.array(ours), np.array(theirs)
    if found.ndim == 1:  # lm-eval's float32 softmax is off by about 2e-5 on each token.
        np.testing.assert_allclose(found, expected, rtol=2e-5)
        return
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)
    picks = (side[:, 0].reshape(-1, N_CHOICES).argmax(1) for side in (found, expected))
    np.testing.assert_array_equal(*picks)


def least_work(name: str, texts: list[tuple[str, ...]]) -> Limit:
    """One product with each weight for each distinct prefix, leaving out attention."""
    back_end = back_ends(name)[1]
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
    return limits.arithmetic(len(prefixes) * body + len(scored) * head)


def row(
    name: str,
    work: str,
    texts: list[tuple[str, ...]],
    batch_sizes: tuple[int, ...],
    **targets: float,
) -> Row:
    method = "loglikelihood" if len(texts[0]) == 2 else "loglikelihood_rolling"
    requests = [Instance(method, {}, arguments, 0) for arguments in texts]

    def ours() -> list[object]:
        return getattr(back_ends(name)[0], method)(requests, disable_tqdm=True)

    def theirs(batch_size: int) -> list[object]:
        back_end = back_ends(name)[1]
        back_end.batch_size_per_gpu = batch_size
        return getattr(back_end, method)(requests, disable_tqdm=True)

    # A run takes seconds, so each size is tried once, where `fastest` would try it three times.
    @functools.cache
    def best_batch_size() -> int:
        expected = ours()
        seconds = {
            size: seconds_for(lambda size=size: check_agreement(expected, theirs(size)))
            for size in batch_sizes
        }
        return min(seconds, key=seconds.get)

    def checked(size: int) -> list[object]:
        best_batch_size()  # It checks the agreement at every size.
        return theirs(size)

    peers = [Peer("lm-eval", lambda: theirs(best_batch_size()), **targets)]
    if method == "loglikelihood_rolling":  # Its sizes are too close for one trial to choose.
        peers = [
            Peer(f"lm-eval at batch {size}", functools.partial(checked, size), **targets)
            for size in batch_sizes
        ]
    return Row(f"{name.partition('/')[2]}, {work}", ours, peers, least_work(name, texts), repeats=5)


def rows() -> Iterator[Row]:
    for name in MODELS:
        yield row(name, "16 questions, zero-shot", questions(16, 0), (4, 8, 16, 32), speedup=2.5)
        yield row(name, "5 questions, five-shot", questions(5, 5), (1, 4, 10), speedup=8)
        yield row(
            name, "2 documents of 1,000 tokens", documents(2), (1, 2), speedup=1.2, memory=0.5
        )
