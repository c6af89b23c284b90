"""The layout of a ranking."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from surescore._base.notes import counted, listed
from surescore.report._blocks import (
    Axis,
    Cell,
    Layout,
    Section,
    Signed,
    Table,
    interval_plot,
    table_of,
)
from surescore.report._numbers import format_level

if TYPE_CHECKING:
    from surescore.ranking import RankedModel, Ranking

_METHODS = {
    "bradley-terry": "Bradley-Terry ratings: 400 points is odds of ten, and a tie is half a win.",
    "plackett-luce": "Plackett-Luce strengths: each item ranks the models that were run on it.",
    "borda": "Borda count: a point for each model beaten on a benchmark, and half for a tie.",
    "copeland": "Copeland score: a point for each model beaten on more benchmarks than not.",
    "mean-win-rate": "Mean win rate: the share of other models beaten, averaged over benchmarks.",
    "swiss": "Simulated Swiss-system tournaments, with a round for each benchmark. Sensitivity is "
    "the change in wins for each model eliminated a round.",
    "irt": "Two-parameter item response theory. The abilities' intervals are widened where "
    "the items' parameters fit noise; the items' take the abilities as known.",
}
_ITEMS_SHOWN = 10


def lay_out_ranking(result: Ranking) -> Layout:
    groups: dict[int, list[RankedModel]] = {}
    for one in result.models:
        groups.setdefault(one.group, []).append(one)
    sections = [
        _standings(f"Group {number}" if len(groups) > 1 else "Models", members, result.scale)
        for number, members in groups.items()
    ]
    if result.covariates:
        rows: list[list[Cell]] = [[name, Signed(one)] for name, one in result.covariates.items()]
        table = Table("Covariates", ["covariate", "points for one standard deviation"], rows)
        sections.append(Section("Covariates", "The ratings hold these equal.", [table]))
    if result.items:
        items = sorted(result.items, key=lambda one: -one.discrimination.estimate)
        rows = [
            [i.benchmark or None, i.item or None, i.discrimination, i.difficulty] for i in items
        ]
        header = ["benchmark", "item", "discrimination", "difficulty"]
        table = table_of("Items", header, rows, brief=_ITEMS_SHOWN)
        sections.append(Section("Items", "The most discriminating come first.", [table]))
    methods = (
        f"{_METHODS[result.method]} Intervals are {format_level(result.confidence_level)}, from "
        f"{result.n_resamples:,} resamples of {result.n_items:,} {result.resampled} (seed "
        f"{result.seed}). Each model's possible ranks allow for its comparisons with all others."
    )
    if result.simulation_error is not None:
        methods += f" Simulation adds a standard error of up to {result.simulation_error:.2g}."
    return Layout("Ranking", sections, methods, result.warnings)


def _standings(title: str, models: Sequence[RankedModel], scale: str) -> Section:
    first, *rivals = [one.model for one in models if one.rank_low == 1]
    answer = f"{first} ranks first of {counted(len(models), 'model')}"
    answer += f", but {listed(rivals)} could be first too." if rivals else "."
    rows: list[list[Cell]] = [
        [
            one.rank,
            f"{one.rank_low} to {one.rank_high}" if one.rank_low < one.rank_high else str(one.rank),
            one.model,
            one,
            one.sensitivity and Signed(one.sensitivity),
        ]
        for one in models
    ]
    table = table_of("Ranks", ["rank", "could be", "model", scale, "sensitivity"], rows)
    plot = interval_plot(
        title, f"{title}, by {scale}", Axis(scale), [one.model for one in models], models
    )
    return Section(title, answer, [table, plot])
