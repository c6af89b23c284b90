"""Permutation tests."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import Rng, choice, flag, seed_from
from surescore._base.errors import InputError
from surescore.resampling import _options
from surescore.resampling._adjust import adjust_p_values
from surescore.resampling._arrangements import Arrangement, Pairings, Partitions, Swaps
from surescore.resampling._callables import Vectorized
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._inputs import RAISE_UNLESS_HANDLED, Inputs
from surescore.resampling._nulls import Null, null_for
from surescore.resampling._results import PermutationTestResult, announce
from surescore.resampling._samples import Samples, split
from surescore.resampling._spread import check_on_host
from surescore.resampling._statistics import Compiled, Statistic
from surescore.resampling._tallies import Tally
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
        `Difference`.
    permutation_type
        ``"independent"`` deals the pooled items out again. ``"samples"`` swaps the values within
        each pair, or flips the signs of one sample, and is the test for two models on the same
        items. ``"pairings"`` shuffles each sample, to test an association.
    n_resamples
        If there are no more distinct arrangements than this, all are counted and the test is
        exact. ``np.inf`` asks for that. For a statistic that is a sum, it works at any size: the
        p-value is then computed, to within 1%.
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
        How `p_adjusted` allows for the columns: ``"holm"``, ``"bh"``, or for ``"t"``, ``"max-t"``.
    keep_distribution
        Pass False to return no null distribution. Memory then does not grow with the resamples.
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
    if adjustment == "max-t" and not is_t:
        raise InputError("adjustment='max-t' needs the statistic 't', which has one scale")
    if is_t:
        if kind == "pairings":
            raise InputError("'t' compares means, so it takes no permutation_type='pairings'")
        statistic = "mean" if len(split(data, axis)) == 1 else "mean_difference"
    inputs = Inputs.of(data, statistic, axis, vectorized, batch)
    compiled, function, block = inputs.compiled, inputs.function, inputs.block
    samples = inputs.prepare(block if kind == "independent" else len(inputs.given), nan_policy)
    arrangement: Arrangement
    if kind == "samples":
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

    null = null_for(compiled, function, samples, arrangement, is_t=is_t)
    width, spoiled = len(null.observed), samples.spoiled if compiled is not None else None
    if spoiled is not None:
        null.observed[spoiled.ravel()] = np.nan
    is_large = n_resamples == math.inf and null.count * width > _MOST_LISTED
    summed = null.as_sum() if is_large and adjustment != "max-t" else None
    exact = null.count <= n_resamples
    tally = Tally(null, alternative, is_exact=exact, steps_down=adjustment == "max-t")

    def drawn(draws: Draws) -> Floats:
        if exact:
            return null.list_all()
        if workers is None:
            return null.sample(draws)
        check_on_host(samples.device)
        shared = compiled, function, replace(samples, template=None), arrangement, is_t
        return spread(workers, _sample, draws, *shared)["null"]

    distribution, count = None, 0
    if summed is not None:
        logs, methods = summed[0].log_p_values(summed[1], alternative)
        logs[np.isnan(null.observed)] = np.nan
        method, p_values = (
            " or ".join(sorted(methods)) or "exact",
            np.maximum(np.exp(logs), np.finfo(float).tiny),
        )
    elif min(null.count, n_resamples) > _options.MOST_RESAMPLES:
        raise InputError(
            f"an exact test would need more than {_options.MOST_RESAMPLES:,} arrangements, and "
            "only a sum, without max-T, can do without them; give n_resamples a finite value"
        )
    else:
        count, method = int(min(null.count, n_resamples)), "exact" if exact else "Monte Carlo"
        step = count if keep or exact else batch_size(width) * (1 if workers is None else 64)
        _options.check_result_size(min(step, count), width)
        for draws in Draws(seed, 0, 0, count).batches(step):
            distribution = drawn(draws)
            if spoiled is not None:
                distribution[:, spoiled.ravel()] = np.nan
            tally.add(distribution)
        p_values = tally.p_values()
        logs = np.log(p_values)
    adjusted = None
    if adjustment is not None:
        is_max_t = adjustment == "max-t"
        adjusted = (
            tally.max_t_p_values() if is_max_t else adjust_p_values(p_values, method=adjustment)
        )

    def export(values: Floats | None) -> Any:
        return (
            None
            if values is None
            else samples.export(values.reshape(values.shape[:-1] + null.shape))
        )

    messages = samples.warnings
    if kind != "pairings" and _mixes_columns(inputs, samples, null):
        messages.append(
            f"This test exchanges values among all {len(samples.arrays)} samples. If they are "
            "different columns of two systems, its p-value is wrong: use Difference, which "
            "exchanges whole items."
        )
    if lost := tally.n_lost:
        messages.append(f"Arrangements left out because the statistic is NaN on them: {lost:,}.")
    if samples.spoiled is None and np.isnan(null.observed).any():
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


def _sample(
    compiled: Compiled | None,
    function: Vectorized,
    samples: Samples,
    arrangement: Arrangement,
    is_t: bool,
    draws: Draws,
) -> Arrays:
    return {"null": null_for(compiled, function, samples, arrangement, is_t=is_t).sample(draws)}


def _mixes_columns(inputs: Inputs, samples: Samples, null: Null) -> bool:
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
