"""Attention over a forest, by the core or by a few calls of torch's own, each on a run of nodes.

A forest's `table` has a column for each key, of which the last ones are the queries too. Its rows
are the end of the node's subtree, its place in its sequence (-1 if it is masked), and the first
place that it attends to.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from surescore._base.arrays import Indices
from surescore._forest import _kernels
from surescore._forest._nodes import keys_of
from surescore.logprobs._deferring import eagerly

# Costs, in pairs of a query and a key: one more call on the CPU or elsewhere, and a key's copy.
_CALL = {True: 2**12, False: 2**18}
_COPY = 16
_WINDOWED_QUERIES = 512  # Under a sliding window, a short run leaves most keys out.


class SoftmaxOptions(NamedTuple):
    """How a layer weighs its keys. `sinks` has a logit for each head, that takes no value."""

    scale: float | None
    softcap: float | None
    sinks: Tensor | None
    dropout: float


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, options: SoftmaxOptions
) -> Tensor:
    """Take and return ``[batch, head, token, depth]``. Without a bias, attention is causal."""
    is_plain, group = (
        options.softcap is None and options.sinks is None,
        query.shape[1] // key.shape[1],
    )
    # On a GPU, no fused kernel takes both a bias and heads that share their keys.
    if group > 1 and not (is_plain and (bias is None or query.is_cpu)):
        key, value, group = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1), 1
    if is_plain:
        return F.scaled_dot_product_attention(
            query,
            key,
            value,
            bias,
            options.dropout,
            bias is None,
            scale=options.scale,
            enable_gqa=group > 1,
        )
    scores = query @ key.mT * (options.scale or query.shape[3] ** -0.5)
    if options.softcap is not None:
        scores = (scores / options.softcap).tanh() * options.softcap
    scores = scores + (
        scores.new_full(scores.shape[2:], -math.inf).triu(1) if bias is None else bias
    )
    if options.sinks is not None:
        sinks = options.sinks.view(query.shape[1], -1, 1).expand(*scores.shape[:3], 1)
        scores = torch.cat([scores, sinks], 3)
    weights = scores.softmax(3, torch.promote_types(scores.dtype, torch.float32))
    return F.dropout(weights[..., : key.shape[2]].to(value.dtype), options.dropout) @ value


def attend_forest(
    table: Tensor, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
) -> Tensor:
    """Take ``[1, head, node, depth]`` for each, and return ``[1, node, head, depth]``.

    It rounds alike with gradients and without, so a policy's ratio to itself stays exactly 1.
    """
    query, key, value = _autocast(query, key, value)
    if torch.compiler.is_compiling() and not options.dropout:  # One graph then fits every forest.
        mixed: Tensor = _operator(
            table, query, key, value, options.sinks, options.scale, options.softcap
        )
        return mixed
    return _attend_runs(table, query, key, value, options)


def attend_for_scores(
    table: Tensor, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
) -> Tensor:
    """Do the same on the core's kernel, where that takes the tensors."""
    query, key, value = _autocast(query, key, value)
    if options.dropout or not _kernels.takes(query, key, value):
        return attend_forest(table, query, key, value, options)
    return _kernels.attend(table, query, key, value, options.scale, options.softcap, options.sinks)


def _autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    device = tensors[0].device.type
    if torch.is_autocast_enabled(device) and tensors[0].dtype != torch.float64:
        return tuple(x.to(torch.get_autocast_dtype(device)) for x in tensors)
    return tensors


class _Plan(NamedTuple):
    keys: Tensor | None  # Those of each run in turn, unless they are all the keys in order.
    n_keys: list[int]
    n_queries: list[int]
    biases: list[Tensor | None]


_plans: Any = WeakIdKeyDictionary()


def _cached_plan(table: Tensor, query: Tensor) -> _Plan:
    plans, kind = _plans.setdefault(table, {}), (query.dtype, query.device)
    plan: _Plan = plans.get(kind) or plans.setdefault(kind, _plan(table, query))
    return plan


@eagerly
def _attend_runs(
    table: Tensor, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
) -> Tensor:
    plan = _cached_plan(table, query)
    # One gather and one split, since each slice's gradient would be as large as the whole.
    keys, values = (
        torch.split(x if plan.keys is None else x.index_select(1, plan.keys), plan.n_keys, 1)
        for x in (key.transpose(1, 2), value.transpose(1, 2))
    )
    parts = []
    for q, k, v, bias in zip(
        torch.split(query, plan.n_queries, 2), keys, values, plan.biases, strict=True
    ):
        # A causal kernel is faster than a biased one, even with queries that stand in for a prefix.
        lead = k.shape[1] - q.shape[2] if bias is None else 0
        padded = F.pad(q, (0, 0, lead, 0)) if lead else q
        mixed = attend(padded, k.transpose(1, 2), v.transpose(1, 2), bias, options)
        parts.append((mixed[:, :, lead:] if lead else mixed).transpose(1, 2))
    return torch.cat(parts, 1)


def _plan(table: Tensor, query: Tensor) -> _Plan:
    ends, places, window_starts = table.cpu().numpy()
    first, is_windowed = len(ends) - query.shape[2], bool(window_starts.any())
    all_keys, n_queries, biases = [], [], []
    for start, stop in _runs(ends, first, _CALL[query.is_cpu], is_windowed):
        keys, nodes = keys_of(ends, start, stop), np.arange(start, stop)[:, None]
        is_whole = places[keys].min() >= window_starts[start:stop].max()
        bias = None
        if not (is_whole and ends[keys].min() >= stop and len(keys) < 2 * len(nodes)):
            keys = keys[(keys >= start) | (places[keys] >= window_starts[start:stop].min())]
            sees = (keys <= nodes) & (nodes < ends[keys]) & (places[keys] >= window_starts[nodes])
            is_hidden = ~torch.from_numpy(sees).to(query.device)
            bias = query.new_zeros(1, 1, *sees.shape).masked_fill_(is_hidden, -math.inf)
        all_keys.append(keys)
        n_queries.append(stop - start)
        biases.append(bias)
    joined = np.concatenate(all_keys)
    is_in_order = np.array_equal(joined, np.arange(len(ends)))
    gathered = None if is_in_order else torch.from_numpy(joined).to(query.device)
    return _Plan(gathered, [*map(len, all_keys)], n_queries, biases)


def _runs(ends: Indices, first: int, call: int, is_windowed: bool) -> Iterator[tuple[int, int]]:
    """Cut the nodes from `first` on into chains, and join neighbours where that costs less."""
    numbers = np.arange(len(ends))
    depths = numbers - np.bincount(ends, minlength=len(ends)).cumsum()[: len(ends)]
    is_start = np.diff(depths, prepend=0) != 1
    if is_windowed:
        is_start |= depths % _WINDOWED_QUERIES == 0

    def cost(start: int, stop: int, is_chain: bool) -> float:
        n_keys = int(depths[start]) + stop - start
        return call + n_keys * (_COPY + min(stop - start, n_keys / 2 if is_chain else math.inf))

    cuts = [first, *numbers[is_start & (numbers > first)].tolist(), len(ends)]
    start, is_chain = first, True
    for middle, stop in itertools.pairwise(cuts[1:]):
        apart = cost(start, middle, is_chain) + cost(middle, stop, True)
        if is_chain := apart < cost(start, stop, False):
            yield start, middle
            start = middle
    yield start, len(ends)


@torch.library.custom_op("surescore::forest_attention", mutates_args=())
def _operator(
    table: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sinks: Tensor | None,
    scale: float | None,
    softcap: float | None,
) -> Tensor:
    return _attend_runs(
        table, query, key, value, SoftmaxOptions(scale, softcap, sinks, 0.0)
    ).contiguous()


@torch.library.custom_op("surescore::forest_attention_backward", mutates_args=())
def _gradients(
    table: Tensor,
    upstream: Tensor,
    inputs: list[Tensor],
    scale: float | None,
    softcap: float | None,
) -> list[Tensor]:
    def forward(query: Tensor, key: Tensor, value: Tensor, sinks: Tensor | None = None) -> Tensor:
        return _attend_runs(table, query, key, value, SoftmaxOptions(scale, softcap, sinks, 0.0))

    _cached_plan(table, inputs[0])  # NumPy cannot read the table within a transform.
    return [x.contiguous() for x in torch.func.vjp(forward, *inputs)[1](upstream)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*(x for x in inputs[:5] if x is not None))
    ctx.settings = inputs[5:]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    table, *inputs = ctx.saved_tensors
    return None, *_gradients(table, upstream, inputs, *ctx.settings), *[None] * (6 - len(inputs))


_operator.register_fake(
    lambda _, q, k, v, *rest: q.new_empty(1, q.shape[2], q.shape[1], v.shape[3])
)
_gradients.register_fake(lambda _, __, inputs, *rest: [x.new_empty(x.shape) for x in inputs])
_operator.register_autograd(_backward, setup_context=_save)
