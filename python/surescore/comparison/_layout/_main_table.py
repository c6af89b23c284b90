"""A comparison's main table, of models by benchmarks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from surescore._base.checks import check_text, flag, whole_number
from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore.comparison._layout._sentences import ADJUSTMENTS
from surescore.comparison._result import BenchmarkComparison
from surescore.report._blocks import Bold, Cell, Interval, Table
from surescore.report._numbers import format_level
from surescore.results import Estimate

if TYPE_CHECKING:
    from surescore.comparison import Comparison


class _Column(NamedTuple):
    name: str
    metric: str
    higher_is_better: bool
    is_share: bool
    scores: Mapping[str, Interval]
    leaders: Sequence[str]

    def cell(self, model: str, factor: int) -> Cell:
        if (one := self.scores.get(model)) is None:
            return None
        value = Estimate(factor * one.estimate, factor * one.low, factor * one.high)
        return Bold(value) if model in self.leaders and len(self.scores) > 1 else value


def score_table(
    comparison: Comparison,
    *,
    digits: int | None = None,
    percent: bool = False,
    order: Sequence[str] | None = None,
    benchmarks: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
) -> Table:
    by_name = {one.benchmark: _column(one) for one in comparison.benchmarks}
    usual = [name for name in by_name if name not in comparison._repeated]
    chosen = _chosen("benchmarks", benchmarks, list(by_name), usual)
    columns = [by_name[name] for name in chosen]
    metrics = {column.metric for column in columns}
    notes = [f"The metric is {name}." for name in metrics if len(metrics) == 1 and name != "score"]
    if benchmarks is None and len(usual) < len(by_name):
        notes.append("A group of tasks is shown in place of its tasks.")
    if (overall := comparison.overall) and set(overall.benchmarks) <= set(chosen):
        means = {row.model: row.mean for row in overall.models}
        is_share = all(by_name[name].is_share for name in overall.benchmarks)
        columns.append(
            _Column("mean", "", overall.higher_is_better, is_share, means, overall.leaders)
        )
        over = "" if len(overall.benchmarks) == len(chosen) else f" of {listed(overall.benchmarks)}"
        notes.append(f"The mean{over} weights {overall.average} equally.")
    ranked = _best_first(columns[len(chosen) :], columns)
    models = _chosen("order", order, ranked, ranked)
    if not isinstance(names := names or {}, Mapping):
        raise InputError(f"names must map models and benchmarks to display names, not {names!r}")
    _chosen("names", list(names) or None, [*ranked, *by_name, "model", "mean"], [])
    for shown in names.values():
        check_text("a display name in names", shown)
    if uneven := sorted(names.get(name, name) for name in _uneven(comparison) & {*chosen}):
        notes.append(
            f"{f'On {listed(uneven)}, each' if len(chosen) > 1 else 'Each'} score averages the "
            "model's own variants, and a test uses only those that both models have."
        )
    if len(models) < len(ranked):
        notes.append(f"The marks allow for all {len(ranked):,} models that were compared.")
    factors = [100 if flag("percent", percent) and column.is_share else 1 for column in columns]

    def heading(column: _Column, factor: int) -> str:
        name = str(names.get(column.name, column.name)) or column.metric
        is_named = column.name and len(metrics) > 1
        marks = [column.metric] * bool(is_named and column.metric)
        marks += ["%"] * (factor > 1 and 1 in factors)
        return f"{name} ({', '.join(marks)})" if marks else name

    if lower := [names.get(one.name, one.name) for one in columns if not one.higher_is_better]:
        notes.append(
            "Lower is better" + f" for {listed(lower)}" * (len(lower) < len(columns)) + "."
        )
    units = "Scores" if 1 in factors else "Scores in percent"
    return Table(
        f"{units}, with {format_level(comparison.confidence_level)} intervals",
        [str(names.get("model", "model")), *map(heading, columns, factors)],
        [
            [
                str(names.get(model, model)),
                *map(_Column.cell, columns, [model] * len(columns), factors),
            ]
            for model in models
        ],
        note=" ".join(notes),
        bold=bold_means(comparison) if len(ranked) > 1 else "",
        digits=None if digits is None else whole_number("digits", digits, low=0, high=6),
    )


def _best_first(mean: Sequence[_Column], columns: Sequence[_Column]) -> list[str]:
    """Models with no mean follow by how many scores they have, and then by their usual place."""
    places: dict[str, list[float]] = {}
    for column in columns:
        for place, model in enumerate(column.scores):
            places.setdefault(model, []).append((place + 0.5) / len(column.scores))
    rest = sorted(places, key=lambda model: (-len(places[model]), sum(places[model])))
    return list(dict.fromkeys([*(model for one in mean for model in one.scores), *rest]))


def _uneven(comparison: Comparison) -> set[str]:
    """The benchmarks whose models were not all run under the same variants."""
    found = set()
    for one in comparison.benchmarks:
        own: dict[str, set[str]] = {}
        for row in one.variants:
            own.setdefault(row.model, set()).add(row.variant)
        if len({*map(frozenset, own.values())}) > 1:
            found.add(one.benchmark)
    return found


def bold_means(comparison: Comparison) -> str:
    used = sorted({ADJUSTMENTS[one.adjustment or "holm"] for one in comparison.benchmarks})
    is_adjusted = any(len(one.models) > 2 for one in comparison.benchmarks)
    return (
        "the best score in a column, and every score that a test at "
        f"{1 - comparison.confidence_level:.3g} cannot tell from it"
        + f", after adjustment by {' or '.join(used)}"
        * is_adjusted
    )


def _column(one: BenchmarkComparison) -> _Column:
    is_share = one.full_mark == 1
    scores = {row.model: row for row in one.models}
    return _Column(one.benchmark, one.metric, one.higher_is_better, is_share, scores, one.leaders)


def _chosen(
    argument: str, given: Sequence[str] | None, known: Sequence[str], default: list[str]
) -> list[str]:
    if given is None:
        return default
    if isinstance(given, str | set) or not hasattr(given, "__len__") or not len(given):
        raise InputError(f"{argument} must be a list of names, not {given!r}")
    if unknown := [repr(name) for name in given if name not in known]:
        raise InputError(f"{argument} has {listed(unknown)}, which is not among {listed(known)}")
    return list(dict.fromkeys(given))
