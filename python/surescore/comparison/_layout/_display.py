"""A comparison under other names, or in percent, for its reader."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from surescore._base.records import Record
from surescore.comparison._breakdowns import GroupGap
from surescore.comparison._result import BenchmarkComparison, Overall
from surescore.comparison._verdict import Check

if TYPE_CHECKING:
    from surescore.comparison import Comparison

_NAMES = {"model", "a", "b", "leaders", "tiers", "baseline", "benchmark", "benchmarks"}
_NAMES |= {"failed", "unjudged", "_repeated"}
# The fields that are on the scale of the scores, and those that hold records with such fields.
_SCORES = {"estimate", "low", "high", "shrunk", "worst", "best", "std", "ceiling", "thresholds"}
_SCORES |= {"baseline_score", "score", "margin", "limit", "possible_loss", "full_mark", "bounds"}
_SCORES |= {"models", "pairs", "equivalence", "groups", "group_gaps", "variants", "variant_spreads"}
_SCORES |= {"gain", "mean", "iqm", "costs", "attempts", "pass_at_k", "pass_hat_k", "g_pass_75"}
_SCORES |= {"best_of_k"}


def displayed(comparison: Comparison, names: Mapping[str, str], percent: bool) -> Comparison:
    shares = {(one.benchmark, one.metric) for one in comparison.benchmarks if one.full_mark == 1}
    metrics = {metric for _, metric in shares}

    def is_share(one: Record) -> bool:
        if isinstance(one, Overall):
            return one.benchmarks[0] in dict(shares)
        if isinstance(one, Check) and one.benchmark is None:
            return one.metric.split(", ")[0] in metrics
        return (
            isinstance(one, BenchmarkComparison | Check) and (one.benchmark, one.metric) in shares
        )

    def changed(value: Any, is_name: bool = False, is_scaled: bool = False) -> Any:
        if isinstance(value, tuple | frozenset):
            return type(value)(changed(one, is_name, is_scaled) for one in value)
        if not isinstance(value, Record):
            if is_name and isinstance(value, str):
                return names.get(value, value)
            return 100 * value if is_scaled and isinstance(value, float) else value
        is_top = percent and is_share(value)
        own = _NAMES - {"a", "b"} if isinstance(value, GroupGap) else _NAMES
        fields = {
            name: changed(part, name in own, (is_scaled or is_top) and name in _SCORES)
            for name, part in vars(value).items()
            if name not in ("_item_scores", "_disagreements")
        }
        if is_top and "metric" in fields:
            fields["metric"] += ", %"
        return dataclasses.replace(value, **fields)

    found: Comparison = changed(comparison) if names or percent else comparison
    return found
