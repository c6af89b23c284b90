"""From resampled values to a `BootstrapResult`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import AnyArray, Floats, is_tensor, namespace, to_numpy
from surescore._base.native import core
from surescore.resampling import _intervals
from surescore.resampling._device import beside, place
from surescore.resampling._results import BootstrapResult


class Resampled(NamedTuple):
    """Distributions are ``[outputs, resamples]``. `estimate` and `values` are less `offset`."""

    offset: Floats
    estimate: Floats
    values: AnyArray  # None if `table` is given and the distributions are not wanted.
    acceleration: Floats | None = None  # For BCa.
    error: Floats | None = None  # The estimate's, for a studentized interval.
    t_values: Floats | None = None
    table: Floats | None = None  # What `core.summarise_rows` gives, if that is known already.


class Intervals(NamedTuple):
    """Every field but the last has the outputs on its first axis."""

    estimate: Floats
    ends: Floats
    standard_error: Floats
    is_constant: AnyArray
    lacks_bca: AnyArray
    values: AnyArray
    t_values: AnyArray
    is_lost: AnyArray  # For each resample, whether it is NaN for some output. None if none is.


class Description(NamedTuple):
    method: str
    confidence_level: float
    alternative: str
    resampled: str
    n_items: int
    n_resamples: int
    seed: int
    warnings: list[str]
    block_length: float | None = None


def quantile_levels(method: str, confidence_level: float, alternative: str) -> tuple[float, float]:
    """Return the levels of the quantiles that give the low end and the high one."""
    low, high = _intervals.tail_levels(confidence_level, alternative).tolist()
    return (high, low) if method in ("basic", "studentized") else (low, high)


def find_intervals(
    found: Resampled, method: str, levels: tuple[float, float], keep: bool, device: Any = None
) -> Intervals:
    """It takes over `found.values`."""
    estimate, table, is_lost = found.estimate, found.table, None
    values: AnyArray = None if found.values is None else place(found.values, device)
    with np.errstate(all="ignore"):
        if table is None:
            table = _table(values, levels, estimate, found.acceleration)
            if table[:, 4].min() < values.shape[1]:
                missing = namespace(values).isnan(values)
                is_lost = to_numpy((missing & beside(values, ~np.isnan(estimate)[:, None])).any(0))
            if found.t_values is not None:
                table[:, :2] = _table(place(found.t_values, device), levels, estimate, None)[:, :2]
        ends, spread, centre = table[:, :2], table[:, 2], estimate[:, None]
        if found.error is not None:  # Section 12.5 of Efron and Tibshirani (1993).
            ends = centre - np.where(found.error[:, None] == 0, 0, ends * found.error[:, None])
        elif method == "basic":
            ends = 2 * centre - ends
    if keep:
        values += beside(values, found.offset[:, None])
    return Intervals(
        estimate + found.offset,
        np.where(np.isnan(centre), np.nan, ends + found.offset[:, None]),
        spread,
        spread <= 1e-15 * np.abs(estimate),
        table[:, 3] > 0,
        values if keep else None,
        found.t_values if keep else None,
        is_lost,
    )


def _table(
    values: AnyArray, levels: tuple[float, float], estimate: Floats, acceleration: Floats | None
) -> Floats:
    if is_tensor(values):
        return _intervals.summarise_rows(values, np.array(levels), estimate, acceleration)
    return core.summarise_rows(values, levels, estimate, acceleration)


def report(
    found: Intervals, about: Description, export: Callable[[AnyArray], AnyArray]
) -> BootstrapResult:
    """`export` gives an array whose first axis is the outputs its final shape and kind."""
    method, messages, undefined = about.method, list(about.warnings), found.lacks_bca
    if count := np.count_nonzero(undefined):
        everywhere = count == undefined.size
        method = "percentile" if everywhere else "BCa, or percentile where BCa is undefined"
    meaningful = found.estimate == found.estimate

    def warn(outputs: AnyArray, problem: str) -> str | None:
        if not (count := np.count_nonzero(outputs & meaningful)):
            return None
        where = f"In {count:,} of {outputs.size:,} columns" if outputs.size > 1 else "Here"
        messages.append(f"{where}, {problem}.")
        return messages[-1]

    constant, infinite = found.is_constant, np.isinf(found.ends)
    no_width = warn(constant, "every resample gives the same value, so the interval has no width")
    warn(undefined & ~constant, "BCa is undefined for this data, so percentiles are used")
    cause = "too few independent items or clusters carry the estimate"
    cause = cause if method in ("jackknife", "t") else "too many resamples are degenerate"
    warn(infinite[:, 0] | infinite[:, 1], f"{cause} to bound the interval")
    if found.is_lost is not None and (lost := np.count_nonzero(found.is_lost)):
        messages.append(f"Resamples left out because the statistic is NaN on them: {lost:,}.")

    ends = _intervals.open_one_side(found.ends, about.alternative)
    return BootstrapResult(
        estimate=export(found.estimate),
        low=export(ends[:, 0]),
        high=export(ends[:, 1]),
        standard_error=export(found.standard_error),
        method=method,
        confidence_level=about.confidence_level,
        alternative=about.alternative,
        resampled=about.resampled,
        n_items=about.n_items,
        n_resamples=about.n_resamples,
        seed=about.seed,
        warnings=tuple(messages),
        block_length=about.block_length,
        bootstrap_distribution=None if found.values is None else export(found.values),
        t_distribution=None if found.t_values is None else export(found.t_values),
        _no_width=no_width,
    )
