"""The fused head on the CPU: torch or NumPy fills one tile of logits, and the core reduces it.

Half-precision inputs are widened a tile at a time, so logits are never rounded to half precision.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from surescore._arrays import Array, cast, namespace, result_dtype
from surescore.logprobs import _cpu_rows
from surescore.logprobs._cpu_rows import view
from surescore.logprobs._objective import Objective
from surescore.logprobs._summary import FIELDS, Request, join

_TILE_ROWS = 2048
_TILE_LOGITS = 1 << 22
_WIDENED_WEIGHTS = 1 << 22
_STRIP_LOGITS = 1 << 25
_PARTS_PER_JOIN = 16


class _Tiles:
    """Walks over the positions that are not ignored, and for each block over the vocabulary."""

    def __init__(
        self,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        request: Request,
        *,
        whole_rows: bool = False,
    ) -> None:
        self._hidden, self._weight, self._bias, self._request = hidden, weight, bias, request
        self._live = np.flatnonzero(view(targets) != request.ignore_index)
        self._xp, self._dtype = namespace(hidden), result_dtype(hidden)
        live, (tokens, depth) = len(self._live), weight.shape
        most_rows = max(_STRIP_LOGITS // tokens, 1) if whole_rows else _TILE_ROWS
        self._height = _even_step(live, most_rows)
        most_tokens = tokens if whole_rows else _TILE_LOGITS // self._height
        if cast(weight[:0], self._dtype).dtype != weight.dtype:
            most_tokens = min(most_tokens, max(_WIDENED_WEIGHTS // depth, 1))
        self._width = _even_step(tokens, most_tokens)
        # NumPy asks the system for huge pages, which are quicker to fault in.
        buffer = np.empty(self._height * (tokens if whole_rows else self._width), self._dtype)
        self._buffer = self._xp.asarray(buffer, device=hidden.device)

    def rows(self) -> Iterator[tuple[Array, Array]]:
        """Yield each block's positions and their hidden states."""
        for start in range(0, len(self._live), self._height):
            positions = self._live[start : start + self._height]
            yield positions, cast(self._hidden[positions], self._dtype)

    def columns(self) -> Iterator[tuple[slice, Array]]:
        """Yield each slice of the vocabulary and its weights."""
        for start in range(0, self._weight.shape[0], self._width):
            tokens = slice(start, start + self._width)
            yield tokens, cast(self._weight[tokens], self._dtype)

    def space(self, rows: int, columns: int) -> Array:
        return self._buffer[: rows * columns].reshape(rows, columns)

    def logits(self, hidden: Array, weight: Array, out: Array = None) -> Array:
        out = self.space(len(hidden), len(weight)) if out is None else out
        with np.errstate(all="ignore"):
            return self._xp.matmul(hidden, weight.T, out=out)

    def restrict(self, tokens: slice) -> tuple[Array, Request]:
        """Return the bias and the request for a slice of the vocabulary."""
        request = self._request._replace(first_token=self._request.first_token + tokens.start)
        return None if self._bias is None else self._bias[tokens], request


def _even_step(total: int, most: int) -> int:
    """Return the step that cuts `total` into the fewest pieces of at most `most`, evenly."""
    pieces = max(-(-total // most), 1)
    return max(-(-total // pieces), 1)


def summarise(hidden: Array, weight: Array, bias: Array, targets: Array, request: Request) -> Array:
    """Return the summary as a NumPy array."""
    tiles, targets = _Tiles(hidden, weight, bias, targets, request), view(targets)
    summary = np.zeros((FIELDS, len(targets)))
    for positions, states in tiles.rows():
        parts: list[Array] = []
        widths: list[int] = []
        for tokens, weights in tiles.columns():
            if len(parts) == _PARTS_PER_JOIN:
                parts, widths = [_join(parts, widths, request)], [sum(widths)]
            part_bias, part_request = tiles.restrict(tokens)
            logits = tiles.logits(states, weights)
            parts.append(_cpu_rows.summarise(logits, part_bias, targets[positions], part_request))
            widths.append(len(weights))
        summary[:, positions] = _join(parts, widths, request)
    return summary


def _join(parts: list[Array], widths: list[int], request: Request) -> Array:
    if len(parts) == 1:
        return parts[0]
    return join(np.stack(parts), np.divide(widths, sum(widths)), request)


class _Gradients:
    """Sums the wanted gradients of hidden, weight and bias, in at least float32."""

    def __init__(self, hidden: Array, weight: Array, wanted: Sequence[bool]) -> None:
        dtype = result_dtype(hidden)
        self._torch = namespace(hidden)
        shapes = (hidden.shape, weight.shape, weight.shape[:1])
        self.sums = [
            self._torch.from_numpy(np.zeros(shape, dtype)) if needed else None
            for shape, needed in zip(shapes, wanted, strict=True)
        ]

    def add(
        self, positions: Array, states: Array, tokens: slice, weights: Array, tile: Array
    ) -> None:
        """Add the share of one tile, given the gradient at its logits."""
        hidden, weight, bias = self.sums
        if hidden is not None:
            share = self._torch.mm(tile, weights, out=states.new_empty(states.shape))
            hidden.index_add_(0, self._torch.from_numpy(positions), share)
        if weight is not None:
            weight[tokens].addmm_(tile.T, states)
        if bias is not None:
            bias[tokens] += tile.sum(0)


def gradients(
    hidden: Array,
    weight: Array,
    bias: Array,
    targets: Array,
    request: Request,
    summary: Array,
    upstream: Array,
    wanted: Sequence[bool],
) -> list[Array]:
    """Return the gradients of hidden, weight and bias, computing each tile of logits again."""
    tiles, result = (
        _Tiles(hidden, weight, bias, targets, request),
        _Gradients(hidden, weight, wanted),
    )
    for positions, states in tiles.rows():
        tables = (view(summary).take(positions, axis=1), view(upstream).take(positions, axis=1))
        for tokens, weights in tiles.columns():
            part_bias, part_request = tiles.restrict(tokens)
            tile = tiles.logits(states, weights)
            _cpu_rows.write_gradient(
                tile, part_bias, targets[positions], part_request, *tables, tile
            )
            result.add(positions, states, tokens, weights, tile)
    return result.sums


def loss_and_gradients(
    hidden: Array,
    weight: Array,
    bias: Array,
    targets: Array,
    request: Request,
    objective: Objective,
    factors: Array,
    wanted: Sequence[bool],
) -> tuple[float, list[Array]]:
    """Return the summed loss and its gradients, from strips that span the vocabulary.

    Each position's weight in the sum is known, so its gradient is too as soon as a strip is
    reduced, and the logits need not be computed twice.
    """
    tiles = _Tiles(hidden, weight, bias, targets, request, whole_rows=True)
    result, total = _Gradients(hidden, weight, wanted), 0.0
    for positions, states in tiles.rows():
        strip = tiles.space(len(positions), len(weight))
        for tokens, weights in tiles.columns():
            tiles.logits(states, weights, out=strip[:, tokens])
        summary = _cpu_rows.summarise(strip, bias, targets[positions], request)
        scale = 1.0 if factors is None else view(factors)[positions]
        with np.errstate(all="ignore"):
            total += float((scale * objective.losses(summary)).sum())
            upstream = scale * objective.gradient(summary)
        _cpu_rows.write_gradient(strip, bias, targets[positions], request, summary, upstream, strip)
        for tokens, weights in tiles.columns():
            result.add(positions, states, tokens, weights, strip[:, tokens])
    return total, result.sums
