"""Running rounds on a local model: batches under a token budget, and a check on the shortcuts."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surescore._base.errors import InputError, SurescoreWarning
from surescore._forest._nodes import Forest
from surescore.logprobs import token_kl, token_stats
from surescore.logprobs._deferred import DeferredLogits
from surescore.logprobs._matmul import multiply
from surescore.scoring._engine import Report, ShortcutError
from surescore.scoring._model import Model
from surescore.scoring._requests import (
    PAIRED_TOKEN_SCORE,
    TOKEN_SCORE,
    Queries,
    Request,
    Tokens,
    TokenScores,
    has_nan,
    split_scores,
)

_CHECKED_TOKENS = 64  # A check stops at the request that takes it past so many.
# A gap of over `_HARMLESS_GAP` nats a token is compared with the model's own rounding noise.
_HARMLESS_GAP, _NOISE_MULTIPLE, _NOISE_TOKENS = 0.05, 4, 12


class Batcher:
    """The `Runner` of a model, and of its reference, which gets the same batches."""

    def __init__(self, model: Model, reference: Model | None = None) -> None:
        self.model, self._models = model, [model] if reference is None else [model, reference]
        self.name, self.max_length = model.name, model.max_length
        self.batch_tokens = self._budget = model.batch_tokens
        self.score_type = TOKEN_SCORE if reference is None else PAIRED_TOKEN_SCORE
        self.ranks, self.gather = model.ranks, model.gather
        if limits := [one.max_length for one in self._models if one.max_length]:
            self.max_length = min(limits)

    @property
    def share_limit(self) -> int:
        return min(model.share_limit for model in self._models)

    def describe(self) -> dict[str, Any]:
        own, *others = (model.describe() for model in self._models)
        return own | ({"reference": others[0]} if others else {})

    def fingerprint(self) -> str:
        return " ".join(model.fingerprint() for model in self._models)

    def give_up_shortcut(self) -> None:
        was_sharing = self.share_limit > 0
        for model in self._models:
            model.share_limit, model.pads = 0, model.pads and was_sharing

    @contextlib.contextmanager
    def running(self, requests: Sequence[Request]) -> Iterator[None]:
        self._check_vocabulary(requests)
        with contextlib.ExitStack() as stack:
            # In one order, so that two threads never each wait for the other's model.
            for model in sorted(self._models, key=lambda model: id(model.lock)):
                stack.enter_context(model.evaluating())
            yield

    def run(
        self, requests: list[Request], report: Report, *, is_tree: bool, check: bool
    ) -> TokenScores:
        scores, together = (self._run_tree if is_tree else self._run_rows)(requests, report)
        if check and together:
            self._check(requests, split_scores(scores, requests), together)
        return scores

    def _check_vocabulary(self, requests: Sequence[Request]) -> None:
        size = min(model.vocab_size for model in self._models)
        for request in requests:
            labelled = () if request.labels is None else (request.targets,)
            for tokens in (request.tokens, request.source, *labelled):
                check_vocabulary(tokens, size)

    def _check(
        self, requests: list[Request], found: list[TokenScores], together: list[int]
    ) -> None:
        """Score a few of the requests that had neighbours again, each as a sequence by itself."""
        by_length = sorted(together, key=lambda index: len(requests[index].tokens))
        picks = [together[-1], by_length[0], by_length[-1], together[len(together) // 2]]
        n_tokens, tolerance = 0, max(model.tolerance for model in self._models)
        for index in dict.fromkeys(picks):
            try:
                alone = self._score_rows([[requests[index]]], is_check=True)
            except (MemoryError, RuntimeError) as error:
                _require_lack_of_memory(error)  # A tree runs a long sequence in pieces.
                continue
            for name in {"logprob", "kl"}.intersection(self.score_type.names or ()):
                if not np.allclose(found[index][name], alone[name], 0, tolerance, equal_nan=True):
                    raise ShortcutError
            gap = _distance(found[index], alone)
            if gap > _HARMLESS_GAP and gap > _NOISE_MULTIPLE * self._noise(requests[index], alone):
                raise ShortcutError
            if (n_tokens := n_tokens + len(requests[index].tokens)) > _CHECKED_TOKENS:
                break

    def _noise(self, request: Request, alone: TokenScores) -> float:
        """Measure how far rounding alone moves a request's scores, which varies much by model."""
        repeats = math.ceil(_NOISE_TOKENS / request.n_scored)
        with self.model.jittered(np.random.default_rng(0)):
            again = [self._score_rows([[request]], is_check=True) for _ in range(repeats)]
        return _distance(np.concatenate(again), np.tile(alone, repeats))

    def _run_tree(self, requests: list[Request], report: Report) -> tuple[TokenScores, list[int]]:
        """Return the scores, and which requests shared a batch with others."""
        tree = Forest.of([request.inputs for request in requests])
        pairs = zip(tree.paths, requests, strict=True)
        scored = np.concatenate([path[request.positions] for path, request in pairs])
        targets = np.concatenate([request.targets for request in requests])
        scores, start, n_nodes = np.empty(len(scored), self.score_type), 0, len(tree)
        pasts: Sequence[Any] = [None] * len(self._models)
        while start < n_nodes:
            left = n_nodes - start
            # The remaining nodes are cut into batches of equal size.
            stop = start + math.ceil(left / math.ceil(left / self._budget))
            in_batch = np.flatnonzero((start <= scored) & (scored < stop))
            places = scored[in_batch] - start
            queries = Queries(np.zeros_like(places), places, targets[in_batch])
            try:
                passes = [
                    model.branch_logits(tree, start, stop, queries, past)
                    for model, past in zip(self._models, pasts, strict=True)
                ]
                scores[in_batch] = measure(queries.targets, *(logits for logits, _ in passes))
            except (MemoryError, RuntimeError) as error:
                self._budget = halved(error, stop - start, can_split=stop - start > 1)
            else:
                start, pasts = stop, [past for _, past in passes]
                report(start / n_nodes)
        # A NaN can pass through an attention mask to other requests, so those are run again.
        parts = split_scores(scores, requests)
        if with_nan := [index for index, part in enumerate(parts) if has_nan(part)]:
            chosen = [requests[index] for index in with_nan]
            again = split_scores(self._run_rows(chosen, lambda _: None)[0], chosen)
            for index, part in zip(with_nan, again, strict=True):
                parts[index][:] = part
        return scores, list(range(len(requests)))

    def _run_rows(self, requests: list[Request], report: Report) -> tuple[TokenScores, list[int]]:
        # Requests that differ only in their last token, as one-token answers do, share a row.
        runs = itertools.groupby(requests, key=lambda r: (r.source.tobytes(), r.inputs.tobytes()))
        rows = [list(run) for _, run in runs]
        firsts = [0, *itertools.accumulate(map(len, rows))]
        scores, start = [], 0
        together: list[int] = []
        while start < len(rows):
            stop, n_tokens = self._fill(rows, start)
            try:
                scores.append(self._score_rows(rows[start:stop]))
            except (MemoryError, RuntimeError) as error:
                self._budget = halved(error, n_tokens, can_split=stop - start > 1)
            else:
                together += firsts[start:stop] if stop - start > 1 else []
                start = stop
                report(start / len(rows))
        return np.concatenate(scores), together

    def _score_rows(self, rows: list[list[Request]], *, is_check: bool = False) -> TokenScores:
        """A check runs the model's own attention."""
        placed = [(number, request) for number, row in enumerate(rows) for request in row]
        queries = Queries(
            np.concatenate([np.full(request.n_scored, number) for number, request in placed]),
            np.concatenate([request.positions for _, request in placed]),
            np.concatenate([request.targets for _, request in placed]),
        )
        leaders = [row[0] for row in rows]
        passes = (one.row_logits if is_check else one.batch_logits for one in self._models)
        return measure(queries.targets, *(run(leaders, queries) for run in passes))

    def _fill(self, rows: list[list[Request]], start: int) -> tuple[int, int]:
        """Take as many rows as can be padded together within the budget, and at least one."""
        stop, n_tokens, source_width, width = start, 0, 0, 0
        while stop < len(rows):
            source_width = max(source_width, len(rows[stop][0].source))
            length = len(rows[stop][0].inputs)
            padded = (stop - start + 1) * (source_width + max(width, length))
            if stop > start and (padded > self._budget or not self._can_pad(length, width)):
                break
            stop, n_tokens, width = stop + 1, padded, max(width, length)
        return stop, n_tokens

    def _can_pad(self, length: int, width: int) -> bool:
        return all(
            model.pads and model.length_class(length) == model.length_class(width)
            for model in self._models
        )


def _distance(a: TokenScores, b: TokenScores) -> float:
    """Return the root mean square difference of the log-probabilities that are finite."""
    finite = np.isfinite(a["logprob"]) & np.isfinite(b["logprob"])
    gaps = a["logprob"][finite] - b["logprob"][finite]
    return float(np.linalg.norm(gaps)) / math.sqrt(len(gaps) or 1)


def check_vocabulary(tokens: Tokens, size: int) -> None:
    if len(tokens) and not 0 <= tokens.min() <= tokens.max() < size:
        raise InputError(
            f"the tokenizer does not fit the model: it gave ids from {tokens.min()} to "
            f"{tokens.max()}, and the model has {size} tokens"
        )


def halved(error: Exception, n_tokens: int, *, can_split: bool) -> int:
    """Return the budget to go on with, if a batch of `n_tokens` failed for lack of memory."""
    _require_lack_of_memory(error)
    if not can_split:
        raise InputError(
            f"memory ran out on a single sequence of {n_tokens} tokens. "
            "Lower max_length, or choose a smaller dtype"
        ) from error
    message = f"memory ran out; going on with batches of {n_tokens // 2} tokens"
    warnings.warn(message, SurescoreWarning, stacklevel=2)
    return n_tokens // 2


def _require_lack_of_memory(error: Exception) -> None:
    # torch has an exception for a GPU's memory, but only a message for the CPU's.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    if not isinstance(error, MemoryError) and not any(s in str(error).lower() for s in signs):
        raise error


_LOGITS_PER_STRIP = 2**24


def measure(targets: Tokens, logits: Tensor, reference: Tensor | None = None) -> TokenScores:
    """Score `targets`. With a reference's logits, also say how far the model is from it."""
    if reference is None:
        return _score(targets, logits, TOKEN_SCORE)
    own, theirs = _strips_of(logits), _strips_of(reference)
    width = min(logits.shape[1], reference.shape[1])  # One vocabulary may be padded further.
    step = max(_LOGITS_PER_STRIP // width, 1)
    parts = [np.empty(0, PAIRED_TOKEN_SCORE)]
    for start in range(0, len(targets), step):
        rows = slice(start, start + step)
        p, q = theirs(rows), own(rows)
        scores = _score(targets[rows], q, PAIRED_TOKEN_SCORE)
        scores["reference"] = _score(targets[rows], p, TOKEN_SCORE)
        p, q = p.to(q.device)[:, :width], q[:, :width]
        scores["kl"] = token_kl(p, q).cpu().numpy()
        scores["agrees"] = (p.argmax(1) == q.argmax(1)).cpu().numpy()
        parts.append(scores)
    return np.concatenate(parts)


def _score(targets: Tokens, logits: Tensor, dtype: np.dtype[np.void]) -> TokenScores:
    stats = token_stats(logits, torch.from_numpy(targets).long().to(logits.device))
    scores = np.empty(len(targets), dtype)
    scores["logprob"] = stats.logprob.cpu().numpy()
    scores["is_greedy"] = stats.is_greedy.cpu().numpy()
    return scores


def _strips_of(logits: Tensor) -> Callable[[slice], Tensor]:
    """Return a way to some rows of the logits, which computes no others if they are deferred."""
    if not isinstance(logits, DeferredLogits) or not (head := logits.operands()) or head.rounding:
        return logits.__getitem__

    def compute(rows: slice) -> Tensor:
        hidden = head.hidden[rows]
        dtype = torch.promote_types(hidden.dtype, torch.float32)
        strip = hidden.new_empty(len(hidden), len(head.weight), dtype=dtype)
        multiply(hidden, head.weight, strip)
        if head.bias is not None:
            strip += head.bias
        if head.logit_scale != 1:
            strip *= head.logit_scale
        return strip.div_(head.softcap).tanh_().mul_(head.softcap) if head.softcap else strip

    return compute
