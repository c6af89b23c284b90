"""The layout of a power analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from surescore._base.notes import counted
from surescore.report._blocks import Axis, Cell, Curve, Figure, Layout, Section, table_of
from surescore.report._numbers import format_level

if TYPE_CHECKING:
    from surescore.comparison import BenchmarkPower, Power


def lay_out_power(result: Power) -> Layout:
    shared = f", shared among {result.comparisons:,} tests" if result.comparisons > 1 else ""
    methods = (
        f"Sizes are for a paired two-sided test at {1 - result.confidence_level:.3g}{shared}, with "
        f"{format_level(result.power)} power, by the normal approximation (Miller, 2024). Exact "
        "tests on few items need somewhat more."
    )
    sections = [_section(one, result) for one in result.benchmarks]
    return Layout("Statistical power", sections, methods, result.warnings)


def _section(one: BenchmarkPower, result: Power) -> Section:
    plan, claims = one.plans[0], []
    each = f" of {counted(plan.runs, 'run')} each" if one.run_variance else ""
    if plan.items_needed is not None:
        items = counted(plan.items_needed, "item")
        claims.append(f"seeing a difference of {result.difference:g} takes {items}{each}")
    if one.n_items is not None:
        least = plan.detectable_difference
        claims.append(f"the least that {one.n_items:,} items{each} can see is {least:.3g}")
    where = f"On {one.benchmark}, with" if one.benchmark else "With"
    answer = f"{where} {format_level(result.power)} power, {', and '.join(claims)}."
    if one.n_items and result.difference and one.run_variance:
        answer += (
            f" With those items it takes {counted(one.runs_needed, 'run')} each."
            if one.runs_needed
            else " With those items no number of runs is enough."
        )
    rows: list[list[Cell]] = [
        [row.runs, row.items_needed, row.detectable_difference]
        for row in sorted(one.plans, key=lambda row: row.runs)
    ]
    basis = f"From {one.basis}: one item's difference has a variance of {one.item_variance:.3g}" + (
        f", plus {one.run_variance:.3g} over the number of runs." if one.run_variance else "."
    )
    size, gap = one.n_items or plan.items_needed, plan.detectable_difference or result.difference
    assert size is not None and gap is not None  # noqa: PT018
    sizes = np.geomspace(max(size / 10, 1), size * 10, 50)
    curve = Curve(counted(plan.runs, "run"), sizes.tolist(), (gap * (size / sizes) ** 0.5).tolist())
    title = "What more items would see" + f" on {one.benchmark}" * bool(one.benchmark)
    return Section(
        one.benchmark or "Items and runs",
        answer,
        [
            table_of("By runs of each item", ["runs", "items needed", "least difference"], rows),
            basis,
            Figure(
                f"{one.benchmark} power",
                title,
                Axis("items", is_log=True),
                Axis("least difference"),
                [curve],
            ),
        ],
    )
