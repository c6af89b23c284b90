"""What an op measures at each position, from the logits of one model or of two.

A measure turns whole rows of logits into a table, ``[fields, positions]``. The table is all that
it needs to write the gradient at any slice of those logits. `keys` are each position's targets; a
position counts unless they are all ``ignore_index``.
"""

from collections.abc import Sequence
from math import inf, log, nan
from typing import NamedTuple

from surescore._base.arrays import AnyArray, cast, is_tensor, namespace, result_dtype
from surescore.logprobs import _plain
from surescore.logprobs._backends import backend_for, empty, table_dtype
from surescore.logprobs._summary import (
    CAPPED_PEAK,
    DIVERGENCE,
    FIELDS,
    LOG_MASS,
    LOGPROB,
    LOGSUMEXP,
    MEAN_LOGPROB,
    PAIR_FIELDS,
    SummaryRequest,
)


class Logits(NamedTuple):
    values: AnyArray
    bias: AnyArray


class Measure:
    """A measure whose value at each position is the first field of its table."""

    def __init__(self, request: SummaryRequest, *parameters: float) -> None:
        self.request, self.parameters = request, parameters

    def fields(self) -> int:
        raise NotImplementedError

    def table(self, models: Sequence[Logits], keys: AnyArray) -> AnyArray:
        raise NotImplementedError

    def write_gradients(
        self,
        models: Sequence[Logits],
        first_token: int,
        keys: AnyArray,
        table: AnyArray,
        upstream: AnyArray,
        outs: Sequence[AnyArray],
    ) -> None:
        """Fill each `out` that is not None, given the gradient `upstream` at the table."""
        raise NotImplementedError

    def live(self, keys: AnyArray) -> AnyArray:
        counted = keys != self.request.ignore_index
        return counted if keys.ndim == 1 else counted.any(1)

    def values(self, table: AnyArray) -> AnyArray:
        return table[0]

    def upstream(self, table: AnyArray, grad_values: AnyArray) -> AnyArray:
        """Carry a gradient at the values back to the table."""
        upstream = namespace(table).zeros_like(table)
        upstream[0] = grad_values
        return upstream


class Summary(Measure):
    """The target's log-probability."""

    def fields(self) -> int:
        return FIELDS

    def table(self, models: Sequence[Logits], keys: AnyArray) -> AnyArray:
        ((logits, bias),) = models
        return backend_for(logits).summarise(logits, None, bias, keys, self.request)

    def write_gradients(
        self,
        models: Sequence[Logits],
        first_token: int,
        keys: AnyArray,
        table: AnyArray,
        upstream: AnyArray,
        outs: Sequence[AnyArray],
    ) -> None:
        ((logits, bias),) = models
        request = self.request._replace(first_token=self.request.first_token + first_token)
        backend_for(logits).write_gradient(logits, bias, keys, request, table, upstream, outs[0])


class CrossEntropy(Summary):
    """Its parameters are the label smoothing and the weight of the squared logsumexp."""

    def values(self, table: AnyArray) -> AnyArray:
        smoothing, z_loss = self.parameters
        losses = 0.0 - table[LOGPROB]  # Not a negation: an ignored position gives 0, never -0.
        if smoothing:
            losses = (1 - smoothing) * losses - smoothing * table[MEAN_LOGPROB]
        return losses + z_loss * table[LOGSUMEXP] ** 2 if z_loss else losses

    def upstream(self, table: AnyArray, grad_values: AnyArray) -> AnyArray:
        smoothing, z_loss = self.parameters
        upstream = super().upstream(table, (smoothing - 1) * grad_values)
        if smoothing:
            upstream[MEAN_LOGPROB] = -smoothing * grad_values
        if z_loss:
            upstream[LOGSUMEXP] = 2 * z_loss * table[LOGSUMEXP] * grad_values
        return upstream


class Chosen(Measure):
    """The log-probabilities of k tokens at each position, then their ids, then the normalisers."""

    def fields(self) -> int:
        return 2 * int(self.parameters[0]) + 2

    def tokens(self, model: Logits, keys: AnyArray) -> AnyArray:
        return keys

    def table(self, models: Sequence[Logits], keys: AnyArray) -> AnyArray:
        (model,), xp, request = models, namespace(keys), self.request
        tokens, live = self.tokens(model, keys), self.live(keys)
        normalisers = _normalisers(model, live, request)
        _, logprobs = self._at(model, tokens.clip(0, request.vocabulary - 1), normalisers)
        logprobs = xp.where((tokens >= 0) & (tokens < request.vocabulary), logprobs, nan)
        logprobs = xp.where(tokens == request.ignore_index, 0.0, logprobs)
        dtype = table_dtype(model.values)
        parts = [cast(logprobs.T, dtype), cast(tokens.T, dtype), normalisers]
        return xp.where(live, xp.concatenate(parts), 0.0)

    def write_gradients(
        self,
        models: Sequence[Logits],
        first_token: int,
        keys: AnyArray,
        table: AnyArray,
        upstream: AnyArray,
        outs: Sequence[AnyArray],
    ) -> None:
        (model,), k, request = models, int(self.parameters[0]), self.request
        tokens, live = table[k : 2 * k].T.long(), self.live(keys)
        grad_tokens = upstream[:k].T.where(live[:, None] & (tokens >= 0) & self._counts(keys), 0.0)
        # Each log-probability is a logit less the logsumexp.
        summary, grad_summary = table.new_zeros((2, FIELDS, len(keys)))
        summary[CAPPED_PEAK], summary[LOG_MASS] = table[-2:]
        grad_summary[LOGSUMEXP] = -grad_tokens.sum(1)
        # Near a peak the two parts cancel, so they are added before any rounding.
        dtype = result_dtype(model.values)
        gradient = empty(model.values, dtype, *model.values.shape)
        plain, targets = _without_targets(live, request)
        Summary(plain).write_gradients(models, 0, targets, summary, grad_summary, [gradient])
        places = (tokens - first_token).clamp(0, gradient.shape[1] - 1)
        z, _ = self._at(model, places, table[-2:])
        grad_logits = _plain.through_transform(cast(grad_tokens, dtype), z, request.transform)
        is_here = live[:, None] & (places == tokens - first_token)
        outs[0].copy_(gradient.scatter_add_(1, places, grad_logits.where(is_here, 0.0)))

    def _counts(self, keys: AnyArray) -> AnyArray:
        return (keys != self.request.ignore_index).reshape(len(keys), -1)

    def _at(
        self, model: Logits, places: AnyArray, normalisers: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        """Return the capped logits and the log-probabilities at some places of each row."""
        rows = namespace(places).arange(len(places), device=places.device)[:, None]
        bias = None if model.bias is None else model.bias[places]
        transform = self.request.transform
        z = _plain.capped(_plain.biased(model.values[rows, places], bias), transform)
        return z, _plain.log_softmax(z, normalisers[0], normalisers[1], transform)


class MostLikely(Chosen):
    def tokens(self, model: Logits, keys: AnyArray) -> AnyArray:
        xp, k = namespace(keys), int(self.parameters[0])
        parts = []
        for rows in _plain.blocks(model.values):
            u = _plain.biased(model.values[rows], model.bias)
            if is_tensor(u):
                parts.append(u.topk(k).indices)
            else:
                best = xp.argpartition(u, -k)[:, -k:]
                order = xp.argsort(-xp.take_along_axis(u, best, 1))
                parts.append(xp.take_along_axis(best, order, 1))
        return xp.concatenate(parts)


class KullbackLeibler(Measure):
    def fields(self) -> int:
        return PAIR_FIELDS

    def table(self, models: Sequence[Logits], keys: AnyArray) -> AnyArray:
        p, q = map(_with_bias, models)
        return backend_for(p).divergence(p, q, self.live(keys), self.request.transform)

    def write_gradients(
        self,
        models: Sequence[Logits],
        first_token: int,
        keys: AnyArray,
        table: AnyArray,
        upstream: AnyArray,
        outs: Sequence[AnyArray],
    ) -> None:
        p, q = map(_with_bias, models)
        settings = (self.live(keys), self.request.transform, table, upstream[DIVERGENCE])
        backend_for(p).write_divergence_gradients(p, q, *settings, outs[0], outs[1])


class JensenShannon(Measure):
    """With ``m = beta * p + (1 - beta) * q``: the divergence, then the normalisers of p and of q,
    then KL(p || m) and KL(q || m)."""

    def fields(self) -> int:
        return PAIR_FIELDS + 2

    def table(self, models: Sequence[Logits], keys: AnyArray) -> AnyArray:
        xp, (beta,), live = namespace(keys), self.parameters, self.live(keys)
        table = empty(keys, table_dtype(models[0].values), self.fields(), len(keys))
        table[1:3], table[3:5] = (_normalisers(model, live, self.request) for model in models)
        for rows in _plain.blocks(models[0].values):
            for number, (_, probs, log_ratios) in enumerate(self._terms(models, table, rows)):
                table[PAIR_FIELDS + number, rows] = _plain.weighted(probs, log_ratios).sum(1)
        table[DIVERGENCE] = (beta * table[-2] + (1 - beta) * table[-1]).clip(0, None)
        return xp.where(live, table, 0.0)

    def write_gradients(
        self,
        models: Sequence[Logits],
        first_token: int,
        keys: AnyArray,
        table: AnyArray,
        upstream: AnyArray,
        outs: Sequence[AnyArray],
    ) -> None:
        (beta,), live, dtype = self.parameters, self.live(keys), result_dtype(models[0].values)
        grad_terms = [cast(share * upstream[DIVERGENCE], dtype) for share in (beta, 1 - beta)]
        for rows in _plain.blocks(models[0].values):
            for number, (z, probs, log_ratios) in enumerate(self._terms(models, table, rows)):
                if outs[number] is not None:
                    excess = log_ratios - cast(table[PAIR_FIELDS + number, rows, None], dtype)
                    slope = grad_terms[number][rows, None] * _plain.weighted(probs, excess)
                    gradient = _plain.through_transform(slope, z, self.request.transform)
                    outs[number][rows] = gradient.where(live[rows, None], 0.0)

    def _terms(
        self, models: Sequence[Logits], table: AnyArray, rows: slice
    ) -> list[tuple[AnyArray, AnyArray, AnyArray]]:
        """Return each model's capped logits, probabilities, and log of their ratio to m."""
        xp, (beta,), transform = namespace(table), self.parameters, self.request.transform
        z_p, z_q = (
            _plain.capped(_plain.biased(logits[rows], bias), transform) for logits, bias in models
        )
        log_p = _plain.log_softmax(z_p, table[1, rows], table[2, rows], transform)
        log_q = _plain.log_softmax(z_q, table[3, rows], table[4, rows], transform)
        log_m = xp.logaddexp(log_p + log(beta), log_q + log(1 - beta))
        return [(z_p, xp.exp(log_p), log_p - log_m), (z_q, xp.exp(log_q), log_q - log_m)]


# An operator takes a measure by its name.
MEASURES: dict[str, type[Measure]] = {
    "summary": Summary,
    "cross_entropy": CrossEntropy,
    "chosen": Chosen,
    "top_k": MostLikely,
    "kl": KullbackLeibler,
    "jsd": JensenShannon,
}


def _with_bias(model: Logits) -> AnyArray:
    return model.values if model.bias is None else model.values + model.bias


def _without_targets(live: AnyArray, request: SummaryRequest) -> tuple[SummaryRequest, AnyArray]:
    return request._replace(ignore_index=-1), cast(live, "int64") - 1


def _normalisers(model: Logits, live: AnyArray, request: SummaryRequest) -> AnyArray:
    """Return each row's capped peak and log mass. Both are NaN where every token is masked."""
    plain, targets = _without_targets(live, request)
    normalisers = Summary(plain).table([model], targets)[CAPPED_PEAK : LOG_MASS + 1]
    return namespace(live).where(normalisers == -inf, nan, normalisers)
