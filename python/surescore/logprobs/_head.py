"""The passes of a fused head over its logits, on every device: products, and a measure between."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from surescore._base.arrays import AnyArray, cast, dtype_name, namespace, result_dtype
from surescore._base.gpu import is_gpu
from surescore.logprobs import _cpu, _matmul
from surescore.logprobs._backends import backend_for, empty, table_dtype, uses_core
from surescore.logprobs._measures import Logits, Summary
from surescore.logprobs._plan import Call, HeadPlan, LogitSource
from surescore.logprobs._rounding import Rounding, parse

# A vendor's product is fast only on sizes and strides that are multiples of this.
_ALIGNMENT = 64
# The largest gradient at a logit is raised to about this, so that float16 keeps the small ones.
_FLOAT16_LEVEL = 256.0


def padded(tokens: int) -> int:
    """Return the stride between the rows of a strip."""
    return -(-tokens // _ALIGNMENT) * _ALIGNMENT


class HeadPasses:
    """The heads of one or two models, at the positions that count.

    Gradients come in the shape of the models, with None for those that are not needed.
    """

    def __init__(self, call: Call, plan: HeadPlan) -> None:
        models, keys, job, self._needs_grad = call.models, call.keys, call.job, call.needs_grad
        self._measure, self._plan, self._positions = job.measure(), plan, len(keys)
        self._roundings = [parse(text) for text in job.roundings[: len(models)]]
        self._logits_dtypes = job.logits_dtypes(models)
        self._like, weight, _ = models[0]
        self._tokens, self._dtype = len(weight), result_dtype(weight)
        # On a CPU, ignored positions are dropped here. On a GPU, `_inputs.run` drops them.
        self._live: AnyArray = None
        self._is_all_live = job.is_all_live or uses_core(self._like)
        if uses_core(self._like) and not (live := _cpu.view(self._measure.live(keys))).all():
            self._live = namespace(keys).asarray(np.flatnonzero(live), device=keys.device)
        self._models = [model._replace(values=self._select(model.values)) for model in models]
        self._keys = self._select(keys)

    def new_strips(self, rows: int) -> list[AnyArray]:
        """Return room for each model's logits at that many positions."""
        return [empty(self._like, one, rows, padded(self._tokens)) for one in self._logits_dtypes]

    def forward(self, kept: Sequence[AnyArray]) -> AnyArray:
        """Return the table, and fill `kept` with the logits of the first positions."""
        count, table = len(self._keys), self._new_table()
        known = min(len(kept[0]), count)
        if known < count and self._is_fused():
            table[:, known:] = self._measure_rows(slice(known, count), None)
        elif known < count:
            # These strips use the memory of `kept`, which is filled only afterwards.
            for rows, strips in self._strips(known, kept):
                table[:, rows] = self._measure_rows(rows, strips)
        if known:
            table[:, :known] = self._measure_rows(slice(0, known), kept)
        return self._spread(table.T).T

    def forward_with_gradients(self, factors: AnyArray) -> tuple[AnyArray, list[LogitSource]]:
        """Return the table, and the unrounded gradients of ``values @ factors``."""
        table, sums = self._new_table(), self._new_gradients(rounded=False)
        factors, gain = self._select(factors), None
        dtypes = [_matmul.gradient_dtype(model.weight) for model in self._models]
        if "float16" in dtypes and len(factors):
            cap, cap_slope, scale = self._measure.request.transform
            largest = factors.abs().max() * scale * (cap * cap_slope or 1)
            gain = _FLOAT16_LEVEL / largest.clamp(min=1e-30)
            factors = factors * gain
        for rows, strips in self._strips(0):
            part = self._measure_rows(rows, strips)
            table[:, rows] = part
            upstream = self._measure.upstream(part, factors[rows])
            self._add_gradients(rows, strips, part, upstream, sums)
        if gain is not None:
            for total in itertools.chain(*sums):
                if total is not None:
                    total.div_(gain)
        return self._spread(table.T).T, self._spread_gradients(sums)

    def backward(
        self,
        kept: list[AnyArray],
        table: AnyArray,
        upstream: AnyArray,
        *,
        may_free: bool,
    ) -> list[LogitSource]:
        """Return the gradients, in any float type, given the one at the table."""
        if not uses_core(self._like) and self._is_fused(backward=True):
            from surescore.logprobs import _gpu

            gradients = _gpu.head_gradients(
                *self._models[0],
                self._keys,
                self._measure.request,
                table,
                upstream,
                self._needs_grad[0],
                self._plan.slab_logits,
                self._is_all_live,
            )
            return [LogitSource(*gradients)]
        sums = self._new_gradients(rounded=True)
        if len(self._keys):
            tables = (self._select(table.T).T, self._select(upstream.T).T)
            self._add_gradients(slice(0, len(self._keys)), kept, *tables, sums, may_free)
        return self._spread_gradients(sums)

    def _is_fused(self, *, backward: bool = False) -> bool:
        """Say whether one kernel makes the logits and measures them."""
        if not isinstance(self._measure, Summary) or any(self._roundings):
            return False
        if uses_core(self._like):
            return _matmul.has_own_product()
        if not (self._plan.is_tight and is_gpu(self._like.device)):
            return False
        from surescore.logprobs._checked import has_fused_head

        _, weight, bias = self._models[0]
        return has_fused_head(weight, bias, self._measure.request, backward=backward)

    def _strips(
        self, start: int, room: Sequence[AnyArray] = ()
    ) -> Iterator[tuple[slice, list[AnyArray]]]:
        """Cut the positions from `start` on into even strips, which share their room."""
        count, most = len(self._keys), self._plan.strip_rows
        if start < count:
            pieces = -(-(count - start) // most)
            height = min(padded(-(-(count - start) // pieces)), most, count - start)
            has_room = room and len(room[0]) >= height
            strips = [one[:height] for one in room] if has_room else self.new_strips(height)
            for first in range(start, count, height):
                yield slice(first, min(first + height, count)), strips

    def _slabs(self, most: int) -> list[slice]:
        """Cut the vocabulary into aligned slabs, and a short one for the rest."""
        whole = self._tokens // _ALIGNMENT * _ALIGNMENT
        edges = sorted({*range(0, whole, padded(max(most, 1))), whole, self._tokens})
        return list(map(slice, edges, edges[1:]))

    def _measure_rows(self, rows: slice, strips: Sequence[AnyArray] | None) -> AnyArray:
        keys, request = self._keys[rows], self._measure.request
        outs = [strip[: len(keys), : self._tokens] for strip in strips or ()]
        if self._is_fused():
            hidden, weight, bias = self._models[0]
            return backend_for(hidden).summarise(hidden[rows], weight, bias, keys, request, *outs)
        logits = []
        for model, rounding, out in zip(self._models, self._roundings, outs, strict=True):
            for tokens in self._slabs(self._tokens):
                _write_logits(_part(model, rows, tokens), rounding, out[:, tokens])
            logits.append(Logits(out, None if rounding else model.bias))
        return self._measure.table(logits, keys)

    def _add_gradients(
        self,
        rows: slice,
        kept: list[AnyArray],
        table: AnyArray,
        upstream: AnyArray,
        sums: list[LogitSource],
        may_free: bool = False,
    ) -> None:
        """Add the share of some positions. Those that are not in `kept` are multiplied again."""
        keys = self._keys[rows]
        count, known = len(keys), min(len(kept[0]), len(keys))
        slabs = self._slabs(self._plan.slab_logits // count)
        widest = max(one.stop - one.start for one in slabs)
        live = None if self._is_all_live else self._measure.live(keys)
        sides = [
            _Side(_part(model, rows), rounding, live, known, widest, totals, rows)
            for model, rounding, totals in zip(self._models, self._roundings, sums, strict=True)
        ]
        parts = [
            (part, (keys[part], table[:, part].contiguous(), upstream[:, part].contiguous()))
            for part in (slice(0, known), slice(known, count))
            if part.start < part.stop
        ]
        grad_weights = [totals.weight for totals in sums if totals.weight is not None]
        may_free &= uses_core(self._like) and _bytes(grad_weights) > 3 * _bytes(kept)
        first_kept = 0
        for tokens in slabs:
            # The system gives a weight's gradient its memory only as it is written. If the used
            # logits are freed before it is complete, they add nothing to the peak.
            if may_free and _bytes(one[tokens.stop :] for one in grad_weights) < 1.5 * _bytes(kept):
                kept[:] = [strip[:, tokens.start - first_kept :].clone() for strip in kept]
                first_kept = tokens.start
            columns = slice(tokens.start - first_kept, tokens.stop - first_kept)
            for part, by_row in parts:
                logits = [
                    side.logits(tokens, strip[part, columns] if part.stop == known else None)
                    for side, strip in zip(sides, kept, strict=True)
                ]
                outs = [side.gradient(tokens, part) for side in sides]
                self._measure.write_gradients(logits, tokens.start, *by_row, outs)
                for rounding, out, made in zip(self._roundings, outs, logits, strict=True):
                    if rounding and out is not None:
                        rounding.carry_back(out, made.values)
            for side in sides:
                side.add_products(tokens, accumulate=rows.start > 0)

    def _new_table(self) -> AnyArray:
        return empty(self._like, table_dtype(self._like), self._measure.fields(), len(self._keys))

    def _new_gradients(self, *, rounded: bool) -> list[LogitSource]:
        """A weight's gradient can be `rounded` as it is written if one product makes it whole."""

        def new(array: AnyArray, dtype: str) -> AnyArray:
            total = empty(array, dtype, *array.shape)
            return total if len(self._keys) else total.zero_()

        return [
            LogitSource(
                new(values, self._dtype) if needs.values else None,
                new(weight, dtype_name(weight) if rounded else self._dtype)
                if needs.weight
                else None,
                new(bias, self._dtype) if needs.bias else None,
            )
            for (values, weight, bias), needs in zip(self._models, self._needs_grad, strict=True)
        ]

    def _select(self, by_position: AnyArray) -> AnyArray:
        return by_position if self._live is None else by_position[self._live]

    def _spread(self, by_row: AnyArray) -> AnyArray:
        if self._live is None:
            return by_row
        xp, shape = namespace(by_row), (self._positions, by_row.shape[1])
        whole = xp.zeros(shape, dtype=by_row.dtype, device=by_row.device)
        whole[self._live] = by_row
        return whole

    def _spread_gradients(self, sums: list[LogitSource]) -> list[LogitSource]:
        return [
            one if one.values is None else one._replace(values=self._spread(one.values))
            for one in sums
        ]


class _Side:
    """One model's part in the gradients of some positions, a slab at a time."""

    def __init__(
        self,
        model: LogitSource,
        rounding: Rounding | None,
        live: AnyArray,
        known: int,
        widest: int,
        sums: LogitSource,
        rows: slice,
    ) -> None:
        (hidden, self._weight, _), self._rounding = model, rounding
        self._unknown, self._count = _part(model, slice(known, None)), len(hidden)
        held = rounding.dtype if rounding else result_dtype(hidden)
        self._logits = empty(hidden, held, (self._count - known) * widest)
        needs_grad = any(total is not None for total in sums)
        dtype = _matmul.gradient_dtype(self._weight)
        self._gradient = empty(hidden, dtype, self._count * widest) if needs_grad else None
        grad_hidden, self._grad_weight, self._grad_bias = sums
        self._grad_hidden = None if grad_hidden is None else grad_hidden[rows]
        if grad_hidden is not None:
            self._hidden_sums = _matmul.sums_for(self._grad_hidden)
        if self._grad_weight is not None:
            if live is not None:
                hidden = hidden.where(live[:, None], 0.0)  # Padding may hold NaN.
            is_widened = _matmul.is_widened(hidden)
            self._hidden = cast(hidden, dtype) if is_widened else _matmul.by_position(hidden)

    def logits(self, tokens: slice, kept: AnyArray) -> Logits:
        model = _part(self._unknown, slice(None), tokens)
        bias = None if self._rounding else model.bias
        if kept is not None:
            return Logits(kept, bias)
        out = _leading(self._logits, len(model.values), tokens)
        _write_logits(model, self._rounding, out)
        return Logits(out, bias)

    def gradient(self, tokens: slice, rows: slice) -> AnyArray:
        """Return the room for the gradient at some logits, or None if it is not needed."""
        if self._gradient is None:
            return None
        return _leading(self._gradient, self._count, tokens)[rows]

    def add_products(self, tokens: slice, *, accumulate: bool) -> None:
        gradient = self.gradient(tokens, slice(None))
        if self._grad_hidden is not None:
            sums = self._hidden_sums
            _matmul.multiply(gradient, self._weight[tokens].T, sums, accumulate=tokens.start > 0)
            if tokens.stop == len(self._weight) and sums is not self._grad_hidden:
                self._grad_hidden.copy_(sums)
        if self._grad_weight is not None:
            out = self._grad_weight[tokens]
            _matmul.multiply(gradient.T, self._hidden.T, out, accumulate=accumulate)
        if self._grad_bias is not None:
            share = gradient.sum(0, dtype=self._grad_bias.dtype)
            self._grad_bias[tokens] = self._grad_bias[tokens] + share if accumulate else share


def _part(model: LogitSource, rows: slice, tokens: slice = slice(None)) -> LogitSource:
    hidden, weight, bias = model
    return LogitSource(hidden[rows], weight[tokens], None if bias is None else bias[tokens])


def _write_logits(model: LogitSource, rounding: Rounding | None, out: AnyArray) -> None:
    """Rounded logits include their bias. To the others, the measure adds it."""
    if rounding:
        rounding.write(*model, out)
    else:
        _matmul.multiply(model.values, model.weight, out)


def _bytes(arrays: Iterable[AnyArray]) -> int:
    return sum(array.nbytes for array in arrays)


def _leading(room: AnyArray, rows: int, tokens: slice) -> AnyArray:
    width = tokens.stop - tokens.start
    return room[: rows * width].view(rows, width)
