"""The named laws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore.scaling._annealing import ANNEALING
from surescore.scaling._fairness import FAIRNESS
from surescore.scaling._law import EXPONENT, Law, Parameter, amplitude, floor, range_of, spread_over
from surescore.scaling._table import Columns, RunTable

_ROUNDING = 1e-9


def power_law(x: str, y: str) -> Law:
    return Law(
        name="power",
        formula=lambda E, A, alpha, **inputs: E + A / inputs[x] ** alpha,
        inputs=[x],
        output=y,
        parameters=lambda data: {
            "E": floor(data[y]),
            "A": amplitude(data[x], data[y]),
            "alpha": EXPONENT,
        },
    )


def optimal_split(compute: Any, A: Any, B: Any, alpha: Any, beta: Any, **_: Any) -> Columns:
    """Minimise the loss for ``compute = 6 * params * tokens``."""
    params = (alpha * A / (beta * B)) ** (1 / (alpha + beta)) * (compute / 6) ** (
        beta / (alpha + beta)
    )
    return {"params": params, "tokens": compute / (6 * params)}


class _Chinchilla(Law):
    def _read_inputs(self, table: RunTable) -> Columns:
        if "tokens" in table or "compute" not in table:
            return super()._read_inputs(table)
        params = table.numbers("params")
        return {"params": params, "tokens": table.numbers("compute") / (6 * params)}

    def _scale(self, table: RunTable, inputs: Columns) -> Floats:
        return 6 * inputs["params"] * inputs["tokens"]

    def _line(self, scales: Floats, values: Mapping[str, Any]) -> tuple[str, Columns]:
        return "compute (the curve is at the optimal split)", optimal_split(scales, **values)


class _OfLoss(Law):
    """Extrapolates towards lower losses."""

    def _scale(self, table: RunTable, inputs: Columns) -> Floats:
        return 1 / inputs[self.inputs[0]]

    def _line(self, scales: Floats, values: Mapping[str, Any]) -> tuple[str, Columns]:
        return f"1 / {self.inputs[0]}", {self.inputs[0]: 1 / scales}


class _Relative(Law):
    def _read_output(self, table: RunTable) -> Floats:
        return table.numbers("treatment", gaps=True) / table.numbers("base", gaps=True)

    def _conclusion(self, draws: Mapping[str, Floats], inputs: Columns, alpha: float) -> str:
        gap = np.log(draws["gamma"]) + draws["dbeta"] * np.log(inputs["compute"].max())
        low, high = np.quantile(np.sign(gap) * draws["dbeta"], [alpha / 2, 1 - alpha / 2])
        trend = (
            "closing"
            if high < -_ROUNDING
            else "widening"
            if low > _ROUNDING
            else "without a clear trend"
        )
        return f"At the largest compute measured, the gap is {trend}."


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
                "E": floor(data["loss"]),
                "A": amplitude(data["params"], data["loss"]),
                "B": amplitude(data["tokens"], data["loss"]),
                "alpha": EXPONENT,
                "beta": EXPONENT,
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
        *FAIRNESS,
        Law(
            name="sigmoid",
            formula=lambda compute, R0, A, Cmid, B: R0 + (A - R0) / (1 + (Cmid / compute) ** B),
            inputs=["compute"],
            output="reward",
            parameters=lambda data: {
                "R0": Parameter([data["reward"].min()], **range_of(data["reward"])),
                "A": Parameter([data["reward"].max()], **range_of(data["reward"])),
                "Cmid": spread_over(data["compute"]),
                "B": Parameter((0.7, 2), low=0.01, high=20),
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
                "kappa": Parameter([1], low=0.05, high=10),
                "E0": Parameter(floor(data["x"]).starts, low=0, high=data["x"].min() * (1 - 1e-6)),
                "E1": floor(data["y"]),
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
                "chance": Parameter([data["accuracy"].min()], **range_of(data["accuracy"])),
                "top": Parameter([data["accuracy"].max()], **range_of(data["accuracy"])),
                "midpoint": Parameter(np.quantile(data["loss"], [0, 0.3, 0.7]).tolist(), low=0),
                "slope": Parameter((1, 5), low=1e-3, high=1e3, log=True),
            },
            residuals="linear",
        ),
        ANNEALING,
        Law(
            name="pass-rate",
            formula=lambda params, c, alpha: np.exp(-c / params**alpha),
            inputs=["params"],
            output="pass_rate",
            parameters=lambda data: {
                "c": amplitude(data["params"], -np.log(data["pass_rate"])),
                "alpha": EXPONENT,
            },
            residuals="loglog",
        ),
    )
}
