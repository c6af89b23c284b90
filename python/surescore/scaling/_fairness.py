"""The frontier of loss against a fairness gap (arXiv 2509.05627)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats
from surescore.scaling._law import EXPONENT, Law, Parameter
from surescore.scaling._table import Columns, RunTable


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
        "C3": EXPONENT,
        "C4": EXPONENT,
        "C5": Parameter((0.03, 0.3), log=True),
        "C6": Parameter((0.1, 0.5), low=0, high=1),
        "C7": Parameter((0.5 * (low + high), 0.1 * low + 0.9 * high), low=low, high=high),
    }


class _Fairness(Law):
    def _read_inputs(self, table: RunTable) -> Columns:
        gap = table.numbers("gap", positive=False)
        table.refuse((gap < 0) | (gap > 0.999), "gap must be from 0 to 0.999")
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


FAIRNESS = tuple(
    kind(
        name=name,
        formula=_frontier,
        inputs=["params", "tokens", "gap"],
        output="loss",
        parameters=_frontier_parameters,
        residuals="linear",
    )
    for kind, name in ((_Fairness, "fairness"), (_FairnessHull, "fairness-hull"))
)
