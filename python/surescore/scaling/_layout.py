"""The reports of a fitted law and of speed-ups over a baseline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from surescore.report._blocks import (
    Axis,
    Block,
    Cell,
    Curve,
    Figure,
    Layout,
    Point,
    Section,
    Table,
    interval_plot,
    table_of,
)
from surescore.report._numbers import format_level
from surescore.results import Estimate

if TYPE_CHECKING:
    from surescore.scaling import Efficiency, Fit, Overtaking, Speedup

_MOST_POINTS, _ROWS_SHOWN = 2000, 8


def lay_out_fit(result: Fit) -> Layout:
    parameters: list[list[Cell]] = [
        [name, value, value.standard_error, "not pinned down" if name in result.unpinned else None]
        for name, value in result.parameters.items()
    ]
    parameters += [[name, value, None, None] for name, value in result.derived.items()]
    title = "Parameters" + ", and what follows from them" * bool(result.derived)
    header = ["quantity", "value", "standard error", "note"]
    blocks: list[Block] = [table_of(title, header, parameters, is_mixed=True), _chart(result)]
    if result.backtest:
        rows: list[list[Cell]] = [
            [row.scale, row.observed, row.predicted] for row in reversed(result.backtest)
        ]
        blocks.append(
            Table(
                "Back-test",
                ["scale", "observed", "predicted"],
                rows,
                _ROWS_SHOWN,
                note="These are the largest points, as a fit without them predicts them.",
            )
        )
    methods = (
        f"{result.method} They are at {format_level(result.confidence_level)}, from "
        f"{result.n_resamples:,} resamples with seed {result.seed}, and assume the law's form."
    )
    answers = [result.finding]
    if result.equation and result.converged:
        answers.insert(0, f"The fit is {result.equation}.")
    return Layout(
        "Scaling",
        [Section(f"The {result.law} law", answers[0], [*answers[1:], *blocks])],
        methods,
        result.warnings,
    )


def _chart(result: Fit) -> Figure:
    model, output = result._model, result._model.law.output
    shown = slice(None, None, -(-result.n_items // _MOST_POINTS))
    best = {name: value.estimate for name, value in result.parameters.items()}
    with np.errstate(all="ignore"):
        scales = np.abs(result._scales)
        reach = min(scales.max() / scales.min(), 1e4) ** 0.25  # A quarter as far again.
        grid = np.exp(np.linspace(np.log(scales.min()), np.log(scales.max() * reach), 60))
        line = model.law._line(grid, best) if result.converged else None
    x = model.fitted() if line is None else result._scales
    points = [
        Point("", *pair)
        for pair in zip(x[shown].tolist(), result._observed[shown].tolist(), strict=True)
    ]
    if line is None:
        rows = np.argsort(x)[np.linspace(0, len(x) - 1, len(grid)).round().astype(int)]
        inputs = {name: column[rows] for name, column in model.inputs.items()}
        curves = _band(x[rows], model.predict(inputs))
        return Figure(
            "fit",
            f"The {result.law} law: observed against fitted",
            Axis(f"fitted {output}"),
            Axis(output),
            curves,
            points,
        )
    curves = _band(grid, model.predict(line[1]))
    return Figure(
        "fit",
        f"The {result.law} law, with its band",
        Axis(line[0], is_log=True),
        Axis(output),
        curves,
        points,
    )


def _band(x: Iterable[float], values: Sequence[Estimate]) -> list[Curve]:
    table = np.array([[at, *vars(value).values()] for at, value in zip(x, values, strict=True)])
    table = table[np.isfinite(table).all(axis=1)]
    return [Curve("fit", *table.T.tolist())] if len(table) else []


def lay_out_efficiency(result: Efficiency) -> Layout:
    values = [row.speedup.estimate for row in result.speedups]
    span = f"{min(values):.3g} to {max(values):.3g}"
    answer = f"To reach the same loss, {result.baseline} needs {span} times the tokens."
    rows: list[list[Any]] = [[row.recipe, _setting(row), row.speedup] for row in result.speedups]
    blocks: list[Block] = [Table("Speed-ups", ["recipe", "setting", "speed-up"], rows)]
    if bounded := [row for row in rows if row[2].high < 1e3]:
        labels = [f"{recipe}, {setting}" for recipe, setting, _ in bounded]
        title, axis = f"Speed-ups over {result.baseline}", Axis("times fewer tokens", reference=1)
        blocks.append(interval_plot("speed-ups", title, axis, labels, [row[2] for row in bounded]))
    if result.trends:
        header = ["recipe", "factor for 10 times the params"]
        blocks.append(
            Table("Change with scale", header, [list(row) for row in result.trends.items()])
        )
    if result.flips:
        flips = [[row.recipe, row.overtakes, _setting(row)] for row in result.flips]
        blocks.append(Table("Where the order clearly flips", ["recipe", "overtakes", "at"], flips))
    level = format_level(result.confidence_level)
    methods = f"{result.method} Intervals are at {level}, with seed {result.seed}."
    return Layout(
        "Efficiency",
        [Section(f"Against {result.baseline}", answer, blocks)],
        methods,
        result.warnings,
    )


def _setting(row: Speedup | Overtaking) -> str:
    sizes = {"params": row.params, "tokens": row.tokens}
    return ", ".join(f"{size:.3g} {name}" for name, size in sizes.items() if size)
