"""`power`: how many items and runs it takes to see a difference (Miller, 2024)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scipy import special

from surescore._base.checks import check_range, fraction, whole_number
from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._base.records import Record
from surescore._panel import benchmarks_of
from surescore.comparison._layout._power import lay_out_power
from surescore.comparison._pilot import Noise, measure_noise
from surescore.results import Results, Study

if TYPE_CHECKING:
    import pandas as pd

_RUNS = (1, 2, 4, 8, 16)


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan(Record):
    """What it takes with a given number of runs of each item.

    Attributes
    ----------
    runs
        The runs of each item.
    items_needed
        The items that it takes to see the difference.
    detectable_difference
        The least difference that the items at hand can see.

    Examples
    --------
    >>> found = surescore.power(accuracy=0.7, difference=0.03)
    >>> found.benchmarks[0].plans[0].items_needed
    3663
    """

    runs: int
    items_needed: int | None
    detectable_difference: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchmarkPower(Record):
    """What one benchmark can see, and what more items or runs would add.

    Attributes
    ----------
    benchmark, metric, n_items
        The benchmark and its size, where they are known.
    basis
        Where those variances come from.
    item_variance, run_variance
        One item's difference has a variance of ``item_variance + run_variance / runs``.
    runs_needed
        The runs of each of `n_items` that would do, or None if no number would.
    plans
        The first is for the pilot's own number of runs, or for one.

    Examples
    --------
    >>> found = surescore.power(accuracy=0.7, difference=0.03)
    >>> round(found.benchmarks[0].item_variance, 2)
    0.42
    """

    benchmark: str
    metric: str | None
    basis: str
    n_items: int | None
    item_variance: float
    run_variance: float
    runs_needed: int | None
    plans: tuple[Plan, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Power(Study):
    """What `power` returns.

    Attributes
    ----------
    benchmarks
        The plans for each.
    difference, power, confidence_level, comparisons
        The settings that `power` was given.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> found = surescore.power(accuracy=0.7, difference=0.03)
    >>> int(found.to_pandas()["items_needed"][0])
    3663
    """

    _lay_out = lay_out_power

    benchmarks: tuple[BenchmarkPower, ...]
    difference: float | None
    power: float
    confidence_level: float
    comparisons: int
    warnings: tuple[str, ...]

    def to_pandas(self) -> "pd.DataFrame":
        """Return a data frame with one row for each plan of each benchmark."""
        import pandas as pd

        return pd.json_normalize(
            self.to_dict()["benchmarks"], "plans", ["benchmark", "metric", "n_items"]
        )


def power(
    pilot: Results | None = None,
    *,
    difference: float | None = None,
    n_items: int | None = None,
    power: float = 0.8,
    confidence_level: float = 0.95,
    comparisons: int = 1,
    metric: str | None = None,
    baseline: str | None = None,
    accuracy: float | None = None,
    correlation: float = 0.0,
    item_variance: float | None = None,
    run_variance: float = 0.0,
) -> Power:
    """Find the items and runs needed to see a difference, and the least that given items can see.

    Parameters
    ----------
    pilot
        Scores to take the variances from: those of its median pair of models.
    difference
        The true difference to see, on the scale of the scores.
    n_items
        The size of the benchmark. By default, the pilot's.
    power
        The chance of seeing it.
    confidence_level
        One less the level of the two-sided test.
    comparisons
        How many tests share that level.
    metric
        The pilot's metric.
    baseline
        Use only the pilot's pairs with this model.
    accuracy
        Without a pilot: about how often the models pass.
    correlation
        Between two models' scores on an item, for `accuracy` or a pilot of one model.
    item_variance
        Or else: the variance over items of the true difference.
    run_variance
        With that: the variance between runs of one item, summed over both models.

    Returns
    -------
    Power
        For each benchmark, the items needed with each number of runs.

    Examples
    --------
    >>> plan = surescore.power(accuracy=0.7, n_items=1000).benchmarks[0].plans[0]
    >>> round(plan.detectable_difference, 3)
    0.057
    """
    check_range("power", power, 0.5, 1, closed=True)
    confidence_level = fraction("confidence_level", confidence_level)
    check_range("correlation", correlation, -1, 1, closed=True)
    check_range("run_variance", run_variance, 0, 1e100, closed=True)
    comparisons = whole_number("comparisons", comparisons, high=10**15)
    if difference is not None:
        check_range("difference", difference, 1e-50, 1e50)
    if n_items is not None:
        n_items = whole_number("n_items", n_items, high=10**15)
    if sum(given is not None for given in (pilot, accuracy, item_variance)) != 1:
        raise InputError("give exactly one of a pilot's results, an accuracy or an item variance")
    if run_variance and item_variance is None:
        raise InputError("a run variance goes with an item variance")
    if pilot is None and difference is None and n_items is None:
        raise InputError("give the difference to see, the number of items, or both")

    notes = Notes()
    if accuracy is not None:
        check_range("accuracy", accuracy, 0, 1)
        basis = f"an accuracy of {accuracy:g} and a correlation of {correlation:g} between models"
        noises = [Noise(2 * accuracy * (1 - accuracy) * (1 - correlation), 0, basis)]
    elif item_variance is not None:
        check_range("item_variance", item_variance, 0, 1e100, closed=run_variance > 0)
        noises = [Noise(item_variance, run_variance, "the variances given")]
    elif isinstance(pilot, Results):
        noises = []
        for benchmark in benchmarks_of(pilot, metric, notes):
            with benchmark.notes.naming_errors():
                noises.append(measure_noise(benchmark, baseline, correlation))
    else:
        raise InputError(f"a pilot must be Results, not a {type(pilot).__name__}")

    reach = float(special.ndtri(power) - special.ndtri((1 - confidence_level) / comparisons / 2))
    return Power(
        benchmarks=tuple(_plan(one, difference, n_items or one.n_items, reach) for one in noises),
        difference=difference,
        power=power,
        confidence_level=confidence_level,
        comparisons=comparisons,
        warnings=notes.warnings(),
    )


def _plan(noise: Noise, difference: float | None, n: int | None, reach: float) -> BenchmarkPower:
    plans = []
    for runs in dict.fromkeys([noise.n_runs, *(_RUNS if noise.runs else ())]):
        need = reach**2 * (noise.items + noise.runs / runs)
        plans.append(
            Plan(
                runs=runs,
                items_needed=math.ceil(need / difference**2) if difference else None,
                detectable_difference=math.sqrt(need / n) if n else None,
            )
        )
    room = n * (difference / reach) ** 2 - noise.items if n and difference else 0
    return BenchmarkPower(
        benchmark=noise.benchmark,
        metric=noise.metric,
        basis=noise.basis,
        n_items=n,
        item_variance=noise.items,
        run_variance=noise.runs,
        runs_needed=max(1, math.ceil(noise.runs / room)) if room > 0 else None,
        plans=tuple(plans),
    )
