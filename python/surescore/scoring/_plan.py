"""Ordering requests, and cutting them into rounds.

A round depends on no other, so it is the unit of work that is saved, or handed to another process.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from surescore._forest._nodes import shared_length
from surescore.scoring._requests import NO_TOKENS, Request

_BATCHES_PER_ROUND = 8
# A round runs its first prefix again. This keeps that to a small part of the round.
_TOKENS_PER_REPEATED_TOKEN = 16
# A tree needs an explicit mask, and attention under one is slower than plain causal attention.
_LEAST_SAVING = 0.1


class Round(NamedTuple):
    """The indices of some requests, in running order, and the tokens that they take."""

    indices: list[int]
    n_tokens: int
    is_tree: bool


def plan_rounds(requests: Sequence[Request], *, share_limit: int, batch_tokens: int) -> list[Round]:
    """Put requests of up to `share_limit` inputs in prefix trees, if that saves enough work."""
    size = _BATCHES_PER_ROUND * batch_tokens
    short = [i for i, request in enumerate(requests) if len(request.inputs) <= share_limit]
    long = [i for i, request in enumerate(requests) if len(request.inputs) > share_limit]
    short.sort(key=lambda index: requests[index].inputs.tobytes())
    inputs = [requests[index].inputs for index in short]
    shared = list(map(shared_length, inputs, [NO_TOKENS, *inputs]))
    is_tree = sum(shared) > _LEAST_SAVING * sum(len(requests[index].inputs) for index in short)
    return [
        *_padded_rounds(requests, long, size),
        *(
            _cut(requests, short, shared, size, is_tree=True)
            if is_tree
            else _padded_rounds(requests, short, size)
        ),
    ]


def _padded_rounds(requests: Sequence[Request], indices: list[int], size: int) -> Iterator[Round]:
    def longest_first(index: int) -> tuple[int, bytes, int, bytes]:
        source, inputs = requests[index].source, requests[index].inputs
        return -len(source), source.tobytes(), -len(inputs), inputs.tobytes()

    ordered = sorted(indices, key=longest_first)
    return _cut(requests, ordered, [0] * len(ordered), size, is_tree=False)


def _cut(
    requests: Sequence[Request], indices: list[int], shared: list[int], size: int, *, is_tree: bool
) -> Iterator[Round]:
    members: list[int] = []
    n_tokens = 0
    for index, n_shared in zip(indices, shared, strict=True):
        if n_tokens >= max(size, _TOKENS_PER_REPEATED_TOKEN * n_shared):
            yield Round(members, n_tokens, is_tree)
            members, n_tokens = [], 0
        request = requests[index]
        n_tokens += len(request.source) + len(request.inputs) - (n_shared if members else 0)
        members.append(index)
    if members:
        yield Round(members, n_tokens, is_tree)
