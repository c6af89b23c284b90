"""The named laws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from surescore._arrays import Floats
from surescore._errors import InputError
from surescore.resampling._shared import encode_labels
from surescore.scaling._law import Law, Parameter
from surescore.scaling._table import Columns, Table

_EXPONENT = Parameter((0.1, 0.3, 1), 1e-4, 5)
_DECAY = 0.999
_MOST_STEPS, _MOST_STEPS_IN_ALL = 10**7, 10**8
_ROUNDING = 1e-9


def _amplitude(x: Floats, y: Floats) -> Parameter:
    """Start where ``A / x**alpha`` is about the size of y's range, for each start of alpha."""
    return Parameter(
        [(np.ptp(y) or y[0]) * x.min() ** alpha for alpha in _EXPONENT.starts], log=True
    )


def _floor(y: Floats) -> Parameter:
    return Parameter((0.3 * y.min(), 0.9 * y.min()), 0, y.max())


def _spread_over(x: Floats) -> Parameter:
    return Parameter(
        np.geomspace(x.min(), 3 * x.max(), 4).tolist(), x.min() / 1e4, x.max() * 1e4, log=True
    )


def power_law(x: str, y: str) -> Law:
    return Law(
        name="power",
        formula=lambda E, A, alpha, **inputs: E + A / inputs[x] ** alpha,
        inputs=[x],
        output=y,
        parameters=lambda data: {
            "E": _floor(data[y]),
            "A": _amplitude(data[x], data[y]),
            "alpha": _EXPONENT,
        },
    )


def optimal_split(compute: Any, A: Any, B: Any, alpha: Any, beta: Any, **_: Any) -> Columns:
    """Minimise the loss for ``compute = 6 * params * tokens``."""
    params = (alpha * A / (beta * B)) ** (1 / (alpha + beta)) * (compute / 6) ** (
        beta / (alpha + beta)
    )
    return {"params": params, "tokens": compute / (6 * params)}


class _Chinchilla(Law):
    def _read_inputs(self, table: Table) -> Columns:
        if "tokens" in table or "compute" not in table:
            return super()._read_inputs(table)
        params = table.numbers("params")
        return {"params": params, "tokens": table.numbers("compute") / (6 * params)}

    def _scale(self, table: Table, inputs: Columns) -> Floats:
        return 6 * inputs["params"] * inputs["tokens"]

    def _line(self, scales: Floats, values: Mapping[str, Any]) -> tuple[str, Columns]:
        return "compute (the curve is at the optimal split)", optimal_split(scales, **values)


class _OfLoss(Law):
    """Extrapolates towards lower losses."""

    def _scale(self, table: Table, inputs: Columns) -> Floats:
        return 1 / inputs[self.inputs[0]]

    def _line(self, scales: Floats, values: Mapping[str, Any]) -> tuple[str, Columns]:
        return f"1 / {self.inputs[0]}", {self.inputs[0]: 1 / scales}


class _Relative(Law):
    def _read_output(self, table: Table) -> Floats:
        return table.numbers("treatment", gaps=True) / table.numbers("base", gaps=True)

    def _conclusion(self, draws: Mapping[str, Floats], inputs: Columns) -> str:
        gap = np.log(draws["gamma"]) + draws["dbeta"] * np.log(inputs["compute"].max())
        low, high = np.quantile(np.sign(gap) * draws["dbeta"], [0.025, 0.975])
        trend = (
            "closing"
            if high < -_ROUNDING
            else "widening"
            if low > _ROUNDING
            else "without a clear trend"
        )
        return f"At the largest compute measured, the gap is {trend}."


def _frontier(params: Any, tokens: Any, gap: Any, **c: Any) -> Any:
    u, mix = c["C7"] - gap, c["C6"]
    curve = (1 - mix) * ((1 - u) / (2 * u) - np.log(u)) + mix * (u / (2 * (1 - u)) - np.log(1 - u))
    return c["C1"] + c["C2"] * (params ** -c["C3"] + tokens ** -c["C4"]) + c["C5"] * curve


def _frontier_parameters(data: Columns) -> dict[str, Parameter]:
    # u must stay within (0, 1) at every gap.
    low, high = data["gap"].max() + 1e-6, 1 + data["gap"].min() - 1e-6
    return {
        "C1": Parameter([0]),
        "C2": Parameter((1, 100), log=True),
        "C3": _EXPONENT,
        "C4": _EXPONENT,
        "C5": Parameter((0.03, 0.3), log=True),
        "C6": Parameter((0.1, 0.5), 0, 1),
        "C7": Parameter((0.5 * (low + high), 0.1 * low + 0.9 * high), low, high),
    }


class _Fairness(Law):
    def _read_inputs(self, table: Table) -> Columns:
        gap = table.numbers("gap", positive=False)
        if (bad := (gap < 0) | (gap > 0.999)).any():
            raise InputError(f"row {bad.argmax() + 1}: gap must be from 0 to 0.999")
        return {"params": table.numbers("params"), "tokens": table.numbers("tokens"), "gap": gap}


class _FairnessHull(_Fairness):
    _why_not_fitted = (
        "no output, dropped, or off the frontier; the frontier favours lucky runs, "
        "so the intervals may be too narrow"
    )

    def _rows_to_fit(self, inputs: Columns, output: Floats) -> NDArray[np.bool_]:
        """Keep the lower convex hull of (gap, loss) at each size."""
        gap, kept = inputs["gap"], np.zeros(len(output), bool)
        hulls: dict[tuple[float, float], list[int]] = {}
        for c in np.lexsort((output, gap)).tolist():
            hull = hulls.setdefault((inputs["params"][c], inputs["tokens"][c]), [])
            if np.isnan(output[c]) or (hull and gap[hull[-1]] == gap[c]):
                continue
            while len(hull) > 1:
                a, b = hull[-2:]
                if (output[b] - output[a]) * (gap[c] - gap[a]) <= (output[c] - output[a]) * (
                    gap[b] - gap[a]
                ):
                    break
                hull.pop()
            hull.append(c)
        kept[[row for hull in hulls.values() for row in hull]] = True
        return kept


def annealing_areas(rates: Floats, decay: float = _DECAY) -> tuple[Floats, Floats]:
    """Return S1 and S2 after every step. Warm-up counts at the peak rate."""
    rates = np.where(np.arange(len(rates)) < rates.argmax(), rates.max(), rates)
    momentum = lfilter([1], [1, -decay], -np.diff(rates, prepend=rates[0]))
    return np.cumsum(rates), np.cumsum(momentum)


class _Annealing(Law):
    _why_not_fitted = "no output, dropped, or at step 0"

    def _read_inputs(self, table: Table) -> Columns:
        steps, rates = table.numbers("step", positive=False), table.numbers("lr", positive=False)
        if (bad := (steps % 1 > 0) | (steps < 0) | (steps > _MOST_STEPS) | (rates < 0)).any():
            raise InputError(
                f"row {bad.argmax() + 1}: step must be whole and from 0 to {_MOST_STEPS:,}, "
                "and lr must not be negative"
            )
        runs = encode_labels(self._runs(table))
        order = np.lexsort((steps, runs))
        schedules = np.split(order, np.flatnonzero(np.diff(runs[order])) + 1)
        if sum(steps[rows[-1]] for rows in schedules) > _MOST_STEPS_IN_ALL:
            raise InputError(f"the runs may have at most {_MOST_STEPS_IN_ALL:,} steps in all")
        areas = np.zeros((2, len(steps)))
        for rows in schedules:
            if (np.diff(steps[rows]) == 0).any() or not rates[rows].any():
                raise InputError("a run needs distinct steps and a positive lr; name runs in `run`")
            every = np.interp(np.arange(1, steps[rows[-1]] + 1), steps[rows], rates[rows])
            if len(begun := rows[steps[rows] > 0]):
                areas[:, begun] = np.array(annealing_areas(every))[:, steps[begun].astype(int) - 1]
        return {"S1": areas[0], "S2": areas[1]}

    def _rows_to_fit(self, inputs: Columns, output: Floats) -> NDArray[np.bool_]:
        return ~np.isnan(output) & (inputs["S1"] > 0)

    def _runs(self, table: Table) -> NDArray[Any]:
        return table.labels("run") if "run" in table else np.zeros(table.n_rows, int)

    def _scale(self, table: Table, inputs: Columns) -> Floats:
        return table.numbers("step", positive=False)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


LAWS = {
    law.name: law
    for law in (
        power_law("x", "y"),
        _Chinchilla(
            name="chinchilla",
            formula=lambda params, tokens, E, A, B, alpha, beta: (
                E + A / params**alpha + B / tokens**beta
            ),
            inputs=["params", "tokens"],
            output="loss",
            parameters=lambda data: {
                "E": _floor(data["loss"]),
                "A": _amplitude(data["params"], data["loss"]),
                "B": _amplitude(data["tokens"], data["loss"]),
                "alpha": _EXPONENT,
                "beta": _EXPONENT,
            },
            huber=1e-3,
            derived={"exponent of optimal params": lambda alpha, beta, **_: beta / (alpha + beta)},
        ),
        _Relative(
            name="relative",
            formula=lambda compute, gamma, dbeta: gamma * compute**dbeta,
            inputs=["compute"],
            output="treatment / base",
            parameters={"gamma": Parameter([1], log=True), "dbeta": Parameter([0])},
            derived={"log10 of compute at parity": lambda gamma, dbeta: -np.log10(gamma) / dbeta},
        ),
        *(
            kind(
                name=name,
                formula=_frontier,
                inputs=["params", "tokens", "gap"],
                output="loss",
                parameters=_frontier_parameters,
                residuals="linear",
            )
            for kind, name in ((_Fairness, "fairness"), (_FairnessHull, "fairness-hull"))
        ),
        Law(
            name="sigmoid",
            formula=lambda compute, R0, A, Cmid, B: R0 + (A - R0) / (1 + (Cmid / compute) ** B),
            inputs=["compute"],
            output="reward",
            parameters=lambda data: {
                "R0": Parameter([data["reward"].min()], *_range_of(data["reward"])),
                "A": Parameter([data["reward"].max()], *_range_of(data["reward"])),
                "Cmid": _spread_over(data["compute"]),
                "B": Parameter((0.7, 2), 0.01, 20),
            },
            residuals="linear",
        ),
        _OfLoss(
            name="loss-to-loss",
            formula=lambda x, K, kappa, E0, E1: K * (x - E0) ** kappa + E1,
            inputs=["x"],
            output="y",
            parameters=lambda data: {
                "K": Parameter([1], log=True),
                "kappa": Parameter([1], 0.05, 10),
                "E0": Parameter(_floor(data["x"]).starts, 0, data["x"].min() * (1 - 1e-6)),
                "E1": _floor(data["y"]),
            },
        ),
        _OfLoss(
            name="loss-to-accuracy",
            formula=lambda loss, chance, top, midpoint, slope: (
                chance + (top - chance) * sigmoid(slope * (midpoint - loss))
            ),
            inputs=["loss"],
            output="accuracy",
            parameters=lambda data: {
                "chance": Parameter([data["accuracy"].min()], *_range_of(data["accuracy"])),
                "top": Parameter([data["accuracy"].max()], *_range_of(data["accuracy"])),
                "midpoint": Parameter(np.quantile(data["loss"], [0, 0.3, 0.7]).tolist(), 0),
                "slope": Parameter((1, 5), 1e-3, 1e3, log=True),
            },
            residuals="linear",
        ),
        _Annealing(
            name="annealing",
            formula=lambda S1, S2, L0, A, alpha, C: L0 + A / S1**alpha - C * S2,
            inputs=["S1", "S2"],
            output="loss",
            parameters=lambda data: {
                "L0": _floor(data["loss"]),
                "A": _amplitude(data["S1"], data["loss"]),
                "alpha": _EXPONENT,
                "C": Parameter([0], 0),
            },
        ),
        Law(
            name="pass-rate",
            formula=lambda params, c, alpha: np.exp(-c / params**alpha),
            inputs=["params"],
            output="pass_rate",
            parameters=lambda data: {
                "c": _amplitude(data["params"], -np.log(data["pass_rate"])),
                "alpha": _EXPONENT,
            },
            residuals="loglog",
        ),
    )
}


def _range_of(scores: Floats) -> tuple[float, float]:
    """Scores that all lie in [0, 1] are rates, and the curve stays there too."""
    return (0, 1) if scores.min() >= 0 and scores.max() <= 1 else (-np.inf, np.inf)
