"""The layout of an audit."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from surescore._base.notes import counted
from surescore.report._blocks import (
    Axis,
    Block,
    Cell,
    Curve,
    Figure,
    Layout,
    Point,
    PValue,
    Section,
    Table,
    interval_plot,
)
from surescore.results import Estimate

if TYPE_CHECKING:
    from surescore.audit import Audit

_ROWS_SHOWN = 30


def lay_out_audit(result: Audit) -> Layout:
    main = Estimate(result.estimate, result.low, result.high)
    rows: list[list[Cell]] = [[result.statistic, _cell(main)]]
    if result.p_value is not None:
        rows.append(["p-value", PValue(result.p_value)])
    if result.approximate_log10_p is not None:
        rows.append(["approximate p-value", _power_of_ten(result.approximate_log10_p)])
    rows += [[name, _cell(value)] for name, value in result.measures.items()]
    blocks: list[Block] = [
        Table("Measures", ["measure", "value"], rows, is_mixed=True),
        *_charts(result),
    ]
    if result.rows:
        cells = [[_cell(value, name) for name, value in row.items()] for row in result.rows]
        details = Table("Details", list(result.rows[0]), cells, brief=_ROWS_SHOWN)
        if result.audit == "corrected_score":  # The models' scores are its main table.
            note = "A row with two models is the first less the second, with an adjusted p-value."
            blocks.insert(0, dataclasses.replace(details, note=note))
        else:
            blocks.append(details)
    drawn = (
        f", with {result.n_resamples:,} resamples and seed {result.seed}"
        if result.n_resamples
        else ""
    )
    methods = f"{result.method} Intervals are at {_percent(result)}; n = {result.n_items:,}{drawn}."
    title = result.audit.replace("_", " ").capitalize()
    return Layout(
        f"Audit: {title.lower()}",
        [Section(title, result.finding, blocks)],
        methods,
        result.warnings,
    )


def _percent(result: Audit) -> str:
    return f"{100 * result.confidence_level:g}%"


def _cell(value: Any, name: str = "") -> Cell:
    if name == "p_value" and value is not None:
        return PValue(value)
    if isinstance(value, Estimate) and math.isnan(value.low):
        value = value.estimate
    cell: Cell = None if isinstance(value, float) and math.isnan(value) else value
    return cell


def _power_of_ten(exponent: float) -> str:
    whole = math.floor(exponent)
    return f"{10**exponent:.2g}" if exponent > -300 else f"{10 ** (exponent - whole):.1f}e{whole}"


def _charts(result: Audit) -> list[Figure]:
    if result.audit == "calibration":
        points = [
            Point(counted(row["items"], "item"), row["confidence"], *vars(row["accuracy"]).values())
            for row in result.rows
        ]
        axes, ideal = (Axis("confidence"), Axis("accuracy")), Curve("calibrated", [0, 1], [0, 1])
        return [
            Figure(
                "reliability", "Reliability: accuracy against confidence", *axes, [ideal], points
            )
        ]
    if result.audit == "corrected_score" and result.rows:
        own = {row["model"]: row["corrected"] for row in result.rows if row["versus"] is None}
        title = f"Scores corrected by the labels, with {_percent(result)} intervals"
        return [interval_plot("scores", title, Axis("score"), [*own], [*own.values()])]
    if result.audit == "entropy_calibration" and result.rows:
        heats = sorted({row["temperature"] for row in result.rows})
        curves = [
            _gap_curve(heat, [row for row in result.rows if row["temperature"] == heat])
            for heat in heats
        ]
        axes = Axis("position"), Axis("entropy less log loss", reference=0)
        return [Figure("gap", "The entropy gap by position", *axes, curves)]
    return []


def _gap_curve(temperature: float, rows: Sequence[Mapping[str, Any]]) -> Curve:
    values = ([getattr(row["gap"], end) for row in rows] for end in ("estimate", "low", "high"))
    return Curve(f"temperature {temperature:g}", [row["position"] for row in rows], *values)
