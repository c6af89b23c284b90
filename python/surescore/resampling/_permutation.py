"""Permutation tests."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.caching import cached_property
from surescore._base.checks import Rng, choice, flag, seed_from
from surescore._base.errors import InputError
from surescore.resampling import _options
from surescore.resampling._arrangements import Arrangement, Pairings, Partitions, Residuals, Swaps
from surescore.resampling._callables import Vectorized
from surescore.resampling._draws import Draws
from surescore.resampling._inputs import RAISE_UNLESS_HANDLED, StatisticInputs
from surescore.resampling._nulls import Null, null_for
from surescore.resampling._p_values import TailCounter, adjust_p_values
from surescore.resampling._results import PermutationTestResult, announce
from surescore.resampling._samples import Samples, split
from surescore.resampling._spread import check_on_host
from surescore.resampling._statistics import Compiled, LeastSquares, Statistic
from surescore.resampling._wild import WildT
from surescore.resampling._workers import Arrays, Workers, check_workers, spread

_TYPES = ("independent", "samples", "pairings")
_MOST_LISTED = 1 << 22  # Arrangements times columns. Past it, the tail of a sum is computed.


def permutation_test(
    data: Any,
    statistic: str | Statistic | Callable[..., Any],
    *,
    permutation_type: str = "independent",
    n_resamples: float = 9999,
    alternative: str = "two-sided",
    axis: int = 0,
    rng: Rng = None,
    clusters: Any = None,
    strata: Any = None,
    adjustment: str | None = None,
    keep_distribution: bool = True,
    nan_policy: str = RAISE_UNLESS_HANDLED,
    vectorized: bool | None = None,
    batch: int | None = None,
    random_state: Rng = None,
    workers: Workers | None = None,
) -> PermutationTestResult:
    """Test a statistic by rearranging the data. The arguments extend those of SciPy's.

    Parameters
    ----------
    data
        A tuple of samples. Axes other than `axis` are columns, and each gets its own p-value.
    statistic
        Anything that `bootstrap` takes, or ``"t"``, which is Welch's for independent samples and
        else the paired one. To compare two systems on a statistic of several columns, wrap it in
        `Difference`. `Regression` tests each of its coefficients, as its own docstring describes.
    permutation_type
        ``"independent"`` deals the pooled items out again. ``"samples"`` swaps the values within
        each pair, or flips the signs of one sample, and is the test for two models on the same
        items. ``"pairings"`` shuffles each sample, to test an association.
    n_resamples
        If there are no more distinct arrangements than this, all are counted and the test is
        exact. ``np.inf`` asks for that. It works at any size for means and their differences,
        the paired ``"t"``, Welch's on samples of one size, and ``"auc"`` or a correlation with two
        classes. The p-value is then computed to within 1%, and needs no seed. Independent samples
        in clusters need those to be of one size.
    alternative
        ``"two-sided"``, ``"less"`` or ``"greater"``. A two-sided p-value is twice the smaller
        one-sided one.
    axis
        The axis that holds the items.
    rng
        A seed or a generator.
    clusters
        A label for each item, so that whole clusters move together. Like `strata`, it is a tuple
        of such arrays for independent samples.
    strata
        A label for each item, so that items move only within their stratum.
    adjustment
        How `p_adjusted` allows for the columns: ``"holm"``, ``"bh"``, or for ``"t"`` and
        `Regression`, ``"max-t"``. The first two need p-values far below 1 / columns, so pass them
        ``n_resamples=np.inf`` if the columns are many.
    keep_distribution
        Pass False to return no null distribution. Memory then does not grow with the resamples,
        and a test of many columns is many times faster.
    nan_policy, vectorized, batch, random_state
        As in `bootstrap`.
    workers
        A `RayCluster` to spread random arrangements over. The result is the same.

    Returns
    -------
    PermutationTestResult
        The statistic and its p-value.

    Examples
    --------
    >>> new, old = [5, 7, 6, 9, 8, 7], [4, 5, 5, 6, 7, 4]
    >>> test = surescore.permutation_test((new, old), "mean_difference", permutation_type="samples")
    >>> print(test.p_value, test.method)
    0.03125 exact
    """
    kind = choice("permutation_type", permutation_type, _TYPES, any_case=True)
    alternative = _options.check_alternative(alternative)
    if n_resamples != math.inf:
        n_resamples = _options.check_resamples(n_resamples)
    seed = seed_from(rng, random_state)
    check_workers(workers)
    keep, is_t = flag("keep_distribution", keep_distribution), _is_t(statistic)
    if adjustment is not None:
        adjustment = choice("adjustment", adjustment, ("holm", "bh", "max-t"), any_case=True)
    if is_t:
        if kind == "pairings":
            raise InputError("'t' compares means, so it takes no permutation_type='pairings'")
        statistic = "mean" if len(split(data, axis)) == 1 else "mean_difference"
    inputs = StatisticInputs.of(data, statistic, axis, vectorized, batch)
    compiled, function, block = inputs.compiled, inputs.function, inputs.block
    is_wild = kind == "independent" and isinstance(compiled, LeastSquares)
    if adjustment == "max-t" and not (is_t or is_wild):
        raise InputError(
            "adjustment='max-t' needs the statistic 't' or Regression, whose tests have one scale"
        )
    is_paired = is_wild or kind != "independent"
    samples = inputs.prepare(len(inputs.given) if is_paired else block, nan_policy)
    arrangement: Arrangement
    if is_wild:
        arrangement = Residuals(samples, clusters, strata)
    elif kind == "samples":
        if compiled is not None and not compiled.swappable:
            raise InputError(
                f"permutation_type='samples' would swap the {' and '.join(compiled.arguments)} "
                f"of {compiled.name}; to compare two models on it, use Difference"
            )
        arrangement = Swaps(samples, clusters, strata, block)
    elif kind == "pairings":
        arrangement = Pairings(samples, clusters, strata)
    elif compiled is not None and compiled.always_paired and len(samples.arrays) > 1:
        raise InputError(
            f"{compiled.name} is a statistic of pairs, so it needs permutation_type='pairings'; "
            "to compare two models on it, use Difference"
        )
    else:
        arrangement = Partitions(samples, clusters, strata, block)

    steps_down = adjustment == "max-t"
    test = _Test(compiled, function, samples, arrangement, is_t, alternative, steps_down)
    null, distribution, adjusted, count, lost = test.null, None, None, 0, 0
    is_large = n_resamples == math.inf and null.count * len(null.observed) > _MOST_LISTED
    if is_large and not steps_down and (summed := null.as_sum()):
        logs, method = summed.log_p_values(alternative)
        logs[np.isnan(null.observed)] = np.nan
        p_values = np.maximum(np.exp(logs), np.finfo(float).tiny)
    elif min(null.count, n_resamples) > _options.MOST_RESAMPLES:
        raise InputError(
            f"an exact test would need more than {_options.MOST_RESAMPLES:,} arrangements. Only a "
            "statistic that rises with one sum can do without them, which rules out max-T, 't' on "
            "samples of different sizes, and independent samples in clusters of different sizes. "
            "Give n_resamples a finite value"
        )
    else:
        is_exact, count = null.count <= n_resamples, int(min(null.count, n_resamples))
        method = "exact" if is_exact else "Monte Carlo"
        counts, distribution = test.run(Draws(seed, 0, 0, count), workers, is_exact, keep)
        lost = count - counts[3].min(where=~np.isnan(null.observed), initial=count)
        # Counting the observed one keeps a Monte Carlo p-value valid (Phipson and Smyth, 2010).
        counts += not is_exact
        p_values = test.counter.p_values(counts)
        logs = np.log(p_values)
        adjusted = test.counter.max_t_p_values(counts) if steps_down else None
    if adjustment is not None and not steps_down:
        adjusted = adjust_p_values(p_values, method=adjustment)

    def export(values: Floats | None) -> Any:
        return (
            None
            if values is None
            else samples.export(values.reshape(values.shape[:-1] + null.shape))
        )

    messages = [*samples.warnings, *null.cautions]
    if kind != "pairings" and _mixes_columns(inputs, samples, null):
        messages.append(
            f"This test exchanges values among all {len(samples.arrays)} samples. If they are "
            "different columns of two systems, its p-value is wrong: use Difference, which "
            "exchanges whole items."
        )
    if lost:
        messages.append(f"Arrangements left out because the statistic is NaN on them: {lost:,}.")
    if samples.has_nan is None and np.isnan(null.observed).any():
        messages.append("The statistic is NaN on the data itself, so it has no p-value.")
    announce(messages)
    return PermutationTestResult(
        statistic=export(null.observed),
        p_value=export(p_values),
        log_p_value=export(logs),
        p_adjusted=export(adjusted),
        method=method,
        alternative=alternative,
        permuted=arrangement.description,
        n_items=arrangement.n_items,
        n_resamples=count,
        seed=seed,
        warnings=tuple(messages),
        null_distribution=export(distribution if keep else None),
    )


def _is_t(statistic: Any) -> bool:
    return isinstance(statistic, str) and statistic.lower() == "t"


@dataclass(frozen=True)
class _Test:
    """All that a worker needs to draw arrangements and count them."""

    compiled: Compiled | None
    function: Vectorized
    samples: Samples
    arrangement: Arrangement
    is_t: bool
    alternative: str
    steps_down: bool

    @cached_property
    def null(self) -> Null:
        null: Null
        if isinstance(self.arrangement, Residuals):
            null = WildT(self.samples, self.arrangement)
        else:
            null = null_for(
                self.compiled, self.function, self.samples, self.arrangement, is_t=self.is_t
            )
        self._propagate_nan(null.observed)
        return null

    @cached_property
    def counter(self) -> TailCounter:
        return TailCounter(self.null, self.alternative, steps_down=self.steps_down)

    def run(
        self, draws: Draws, workers: Workers | None, is_exact: bool, keep: bool
    ) -> tuple[Integers, Floats | None]:
        """Return the counts of `TailCounter`, and the null distribution if there is one."""
        test = self
        if workers is not None and not is_exact:
            check_on_host(self.samples.device)
            test = replace(self, samples=replace(self.samples, template=None))
        if not (keep or is_exact):
            return spread(workers, _count, draws, test)["counts"].sum(axis=0), None
        _options.check_result_size(draws.size, len(self.null.observed))
        values = self.null.list_all() if is_exact else spread(workers, _sample, draws, test)["null"]
        self._propagate_nan(values)
        return self.counter.count(values), values

    def _propagate_nan(self, values: Floats) -> None:
        if self.compiled is not None and self.samples.has_nan is not None:
            values[..., self.samples.has_nan.ravel()] = np.nan


def _sample(test: _Test, draws: Draws) -> Arrays:
    return {"null": test.null.sample(draws)}


def _count(test: _Test, draws: Draws) -> Arrays:
    return {"counts": test.counter.count_drawn(draws)[None]}


def _mixes_columns(inputs: StatisticInputs, samples: Samples, null: Null) -> bool:
    """Say whether the samples look like the columns of two systems, given one after another."""
    arrays, half = samples.arrays, len(samples.arrays) // 2
    if inputs.function.is_difference or len(arrays) < 3:
        return False
    if inputs.compiled is not None:
        return True
    if len(arrays) % 2 or not null.observed.any():
        return False
    # Exchanging the systems negates a difference, but not a statistic of many like samples.
    interleaved = [arrays[number ^ 1] for number in range(len(arrays))]
    for swapped in (arrays[half:] + arrays[:half], interleaved):
        with contextlib.suppress(Exception):  # The function need not take its samples so.
            value = inputs.function([array.copy() for array in swapped]).astype(float).ravel()
            if np.allclose(-value, null.observed, 1e-6, 0):
                return True
    return False
