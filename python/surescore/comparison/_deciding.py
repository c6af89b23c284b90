"""From differences and scores to a verdict."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from surescore._base.notes import counted
from surescore.comparison._gate import Attempted
from surescore.comparison._options import CompareOptions
from surescore.comparison._result import BenchmarkComparison, ModelScore, PairDifference
from surescore.comparison._verdict import Check, Verdict
from surescore.resampling import adjust_p_values

_ROUNDING = 1e-9


class Changes(NamedTuple):
    """Models against the baseline, on a benchmark or on a mean of some.

    Attributes:
        gaps: For a model that lacks scores, whether that rules out a check, and what it lacks.
        span: No difference can be greater.
        n_units: The clusters, or None if each pair's items are independent.
    """

    benchmark: str | None
    metric: str
    higher_is_better: bool
    margin: float
    scores: Mapping[str, float]
    pairs: Mapping[str, PairDifference]
    gaps: Mapping[str, tuple[bool, str]]
    span: float = math.inf
    n_units: float | None = math.inf

    @classmethod
    def of(
        cls,
        one: BenchmarkComparison | None,
        tried: Attempted,
        models: Sequence[str],
        options: CompareOptions,
    ) -> "Changes":
        margin = options.margin_on(tried.benchmark, tried.metric) or 0.0
        if one is None:
            gaps = dict.fromkeys(models, (True, "no score at all"))
            return cls(tried.benchmark, tried.metric, True, margin, {}, {}, gaps)
        pairs, sizes = (
            {pair.a: pair for pair in one.pairs},
            {x.model: x.n_items for x in one.models},
        )
        low, high = one.bounds or (None, None)
        return cls(
            one.benchmark,
            one.metric,
            one.higher_is_better,
            margin,
            {row.model: row.estimate for row in one.models},
            pairs,
            {name: gap for name in models if (gap := tried.gap(name, pairs.get(name), sizes))},
            math.inf if low is None or high is None or one.transform else high - low,
            math.inf if one.test == "unpaired z" else one.n_clusters,
        )


def decide(checks: Sequence[Check]) -> Verdict:
    def having(status: str) -> tuple[tuple[str, str | None], ...]:
        return tuple(dict.fromkeys((x.model, x.benchmark) for x in checks if x.status == status))

    failed, unjudged = having("worse"), having("not judged")
    is_open = unjudged or having("undecided") or not checks
    return Verdict(
        status="worse" if failed else "undecided" if is_open else "no worse",
        failed=failed,
        unjudged=unjudged,
        checks=tuple(checks),
    )


def check_changes(
    family: Sequence[Changes], models: Sequence[str], options: CompareOptions
) -> Iterator[Check]:
    """Holm's method holds a family's two-sided tests to alpha, and so its losses to half that.

    The benchmarks are one family and the means another, so equal models fail at most alpha in all.
    """
    p_values = [pair.p_value for one in family for pair in one.pairs.values()]
    adjusted = iter(adjust_p_values(p_values).tolist() if p_values else ())
    for one in family:
        own = {name: next(adjusted) for name in one.pairs}
        for model in models:
            is_void, reason = one.gaps.get(model, (False, None))
            check = Check(
                model=model,
                benchmark=one.benchmark,
                metric=one.metric,
                status="not judged",
                baseline_score=one.scores.get(str(options.baseline)),
                score=one.scores.get(model),
                margin=one.margin,
                reason=reason,
            )
            if (pair := one.pairs.get(model)) is not None:
                level = options.alpha / len(p_values)
                check = replace(check, **_change(one, pair, own[model], options.alpha, level))
            yield replace(check, status="not judged", reason=reason) if is_void else check


def _change(
    one: Changes, pair: PairDifference, p_adjusted: float, alpha: float, level: float
) -> dict[str, Any]:
    sign = -1 if one.higher_is_better else 1
    loss, most = sign * pair.estimate, max(sign * pair.low, sign * pair.high)
    is_clear, is_past = p_adjusted <= alpha, loss > one.margin * (1 + _ROUNDING)
    found: dict[str, Any] = {"estimate": pair.estimate, "low": pair.low, "high": pair.high}
    found |= {"p_adjusted": p_adjusted, "is_clear_loss": is_clear and loss > 0}
    found |= {"possible_loss": max(most, 0)}
    if is_clear and (is_past or loss < 0):
        return found | {"status": "worse" if is_past else "better"}
    if most < one.margin:
        return found | {"status": "no worse"}
    # A sign flip of n units gives no p-value below 2 ** (1 - n), whatever the loss.
    n_units, fewest = one.n_units or pair.n_items, math.ceil(1 - math.log2(level))
    if n_units < fewest:
        units = counted(n_units, "item" if one.n_units is None else "cluster")
        return found | {"reason": f"no loss could show on {units}. It takes at least {fewest}"}
    if most >= one.span:
        return found | {"reason": "nothing bounds the change. It takes items, seeds or an error"}
    reach = most - loss
    if is_past:
        reach *= special.ndtri(level / 2) / special.ndtri(alpha / 2)
    needed = _items_needed(pair.n_items, reach, loss if is_past else one.margin - loss)
    return found | {"status": "undecided", "items_needed": needed}


def check_limit(
    tried: Attempted,
    scores: Mapping[str, ModelScore],
    higher_is_better: bool,
    limit: float,
    models: Sequence[str],
) -> Iterator[Check]:
    sign, most_items = (
        -1 if higher_is_better else 1,
        max((x.n_items for x in scores.values()), default=0),
    )
    for model in models:
        check = Check(
            model=model,
            benchmark=tried.benchmark,
            metric=tried.metric,
            status="not judged",
            limit=limit,
            reason=f"it has no {tried.metric}",
        )
        if (row := scores.get(model)) is None:
            yield check
            continue
        past, most = (
            sign * (row.estimate - limit),
            max(sign * row.low, sign * row.high) - sign * limit,
        )
        is_void, reason = tried.lacking(model, row.n_items, most_items) or (False, None)
        ends: dict[str, Any] = {"estimate": row.estimate, "low": row.low, "high": row.high}
        check = replace(
            check, score=row.estimate, possible_loss=max(most, 0), reason=reason, **ends
        )
        if is_void:
            yield check
        elif past > _ROUNDING * abs(limit) or most <= 0:
            yield replace(check, status="worse" if most > 0 else "no worse")
        elif np.isinf(most):
            yield replace(check, reason="nothing bounds the score. It takes more items")
        else:
            needed = _items_needed(row.n_items, most - past, -past)
            yield replace(check, status="undecided", items_needed=needed)


def _items_needed(n_items: int, reach: float, room: float) -> int | None:
    """How many shrink an interval's `reach` to the `room` that there is, to two digits."""
    if not n_items or room <= 1e-3 * reach:
        return None
    count = max(n_items * (reach / room) ** 2, n_items + 1)
    step = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return int(math.ceil(count / step) * step)
