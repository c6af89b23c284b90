"""Bootstrap confidence intervals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surescore._base.arrays import AnyArray, Floats, to_numpy
from surescore._base.checks import Rng, choice, flag, fraction, seed_from
from surescore._base.errors import InputError
from surescore.resampling import _blocks, _design, _intervals, _options
from surescore.resampling._callables import CallableEstimator
from surescore.resampling._draws import Draws
from surescore.resampling._inputs import RAISE_UNLESS_HANDLED, StatisticInputs
from surescore.resampling._job import BootstrapJob
from surescore.resampling._results import BootstrapResult, announce
from surescore.resampling._statistics import LeastSquares, Statistic
from surescore.resampling._summary import Description, quantile_levels, report
from surescore.resampling._workers import Workers, check_workers


def bootstrap(
    data: Any,
    statistic: str | Statistic | Callable[..., Any] = "mean",
    *,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    method: str | None = None,
    paired: bool = False,
    axis: int = 0,
    alternative: str = "two-sided",
    rng: Rng = None,
    clusters: Any = None,
    strata: Any = None,
    within_clusters: bool = False,
    crossed: Any = None,
    scheme: str = "multinomial",
    block_length: float | None = None,
    keep_distribution: bool = True,
    nan_policy: str = RAISE_UNLESS_HANDLED,
    vectorized: bool | None = None,
    batch: int | None = None,
    bootstrap_result: Any = None,
    random_state: Rng = None,
    workers: Workers | None = None,
) -> BootstrapResult:
    """Estimate a statistic with its bootstrap interval. The arguments extend those of SciPy's.

    Parameters
    ----------
    data
        A tuple of samples, or one array. Axes other than `axis` are columns, such as many data
        sets, which share each resample's draws.
    statistic
        A name such as ``"mean"``, ``"mean_difference"`` or ``"ratio"``, an object such as
        `Quantile` or `Regression`, or a function of your own. A numba function or a
        ``scipy.LowLevelCallable`` runs on all threads.
    n_resamples
        The number of resamples.
    confidence_level
        The level of the interval.
    method
        ``"BCa"``, ``"percentile"``, ``"basic"``, ``"studentized"`` or ``"jackknife"``. The default
        is BCa, as in SciPy. With clusters, strata, blocks or the wild bootstrap it is the
        jackknife's t interval, which holds its level when the independent units are few.
    paired
        Whether to draw the same items from every sample. Statistics of pairs always do.
    axis
        The axis that holds the items.
    alternative
        ``"two-sided"``, or ``"less"`` or ``"greater"`` for an interval with one open end.
    rng
        A seed or a generator. Resample ``b`` depends on the seed and ``b`` alone.
    clusters
        A label for each item, so that whole clusters are drawn. Like the other labels, it is a
        tuple of such arrays if the samples are independent.
    strata
        A label for each item, so that draws stay within strata.
    within_clusters
        Whether to draw clusters, and then the items within each.
    crossed
        Labels of a second factor, such as the seed, which is drawn independently of the clusters.
    scheme
        ``"multinomial"`` is the usual bootstrap, and ``"bayesian"`` and ``"poisson"`` draw other
        weights. ``"stationary"``, ``"circular"`` and ``"moving"`` draw blocks of a series.
        ``"wild"`` flips the signs of a `Regression`'s residuals, cluster by cluster.
    block_length
        The length of the blocks, or their mean length if they are stationary. By default it is
        chosen from the data, by Politis and White's rule.
    keep_distribution
        Pass False to return only the summary. Memory then does not grow with the columns times
        the resamples, unless the statistic is a function that takes ``axis`` or returns several
        values.
    nan_policy
        ``"raise"``, ``"omit"`` or ``"propagate"``. If you pass none, NaN is an error, except for a
        function of your own that gives a number in spite of it, as ``np.nanmean`` does.
    vectorized
        Whether your function takes ``axis``. By default its signature says.
    batch
        How many resamples your function gets at once. The default bounds memory.
    bootstrap_result
        An earlier result, to which `n_resamples` more are added.
    random_state
        SciPy's older name for `rng`.
    workers
        A `RayCluster` to spread the resamples over. The result is the same.

    Returns
    -------
    BootstrapResult
        The estimate, its interval and its standard error.

    Examples
    --------
    >>> scores = np.arange(100) % 10
    >>> result = surescore.bootstrap(scores, "mean", rng=0)
    >>> print(f"{result.estimate} [{result.low:.0f}, {result.high:.0f}]")
    4.5 [4, 5]
    """
    if method is not None:
        method = choice("method", method, _intervals.METHODS, any_case=True)
    alternative = _options.check_alternative(alternative)
    confidence_level = fraction("confidence_level", confidence_level)
    scheme = choice("scheme", scheme, _design.SCHEMES)
    check_workers(workers)
    fresh = bootstrap_result is None
    n_resamples = _options.check_resamples(n_resamples, low=1 if fresh else 0)
    if rng is None and random_state is None:
        rng = getattr(bootstrap_result, "seed", None)
    seed = seed_from(rng, random_state)

    inputs = StatisticInputs.of(data, statistic, axis, vectorized, batch)
    compiled, function = inputs.compiled, inputs.function
    paired = flag("paired", paired) or (compiled is not None and compiled.always_paired)
    block = len(inputs.given) if paired else inputs.block
    samples = inputs.prepare(block, nan_policy)
    labels = {"clusters": clusters, "strata": strata, "crossed": crossed}
    two_level = flag("within_clusters", within_clusters)
    designs = _design.build_all(samples, block, labels, two_level=two_level, scheme=scheme)
    method = method or ("BCa" if all(design.is_plain for design in designs) else "jackknife")
    messages = list(samples.warnings)
    if method != "jackknife":
        messages += [text for design in designs for text in design.cautions()]
    if scheme in _design.BLOCKS:
        if block_length is None:
            series = compiled.series(samples.columns(), paired) if compiled else samples.columns()
            block_length, cautions = _blocks.choose_length(series, scheme)
            messages += cautions
        fewest = min(design.n_items for design in designs)
        block_length = _blocks.checked_length(block_length, scheme, fewest)
        designs = [replace(design, block_length=block_length, shared=True) for design in designs]
    elif block_length is not None:
        raise InputError("block_length needs scheme='stationary', 'circular' or 'moving'")
    if scheme == "wild" and not isinstance(getattr(compiled, "statistic", compiled), LeastSquares):
        raise InputError("scheme='wild' needs Regression; for a mean, let x be all ones")

    bind = compiled.bind if compiled else partial(CallableEstimator, function)
    own = None if compiled else CallableEstimator(function, samples.arrays, designs)
    shape = own.shape if own else samples.shape
    earlier = None if fresh else _earlier(bootstrap_result, method, shape)
    draws = Draws(seed, 0, earlier[0].shape[1] if earlier else 0, n_resamples)
    if draws.first + draws.size == 0:
        raise InputError("bootstrap_result holds no resamples, so n_resamples must be positive")
    levels = quantile_levels(method, confidence_level, alternative)
    keep = flag("keep_distribution", keep_distribution)
    job = BootstrapJob(compiled, bind, designs, method, levels, draws, workers, keep, earlier)
    if compiled and compiled.by_column:
        tables = samples.columns()
        has_nan = None if samples.has_nan is None else samples.has_nan.ravel()
        found = job.run_by_columns(
            lambda part: [table[:, part] for table in tables], has_nan, tables[0].shape[1]
        )
    elif compiled:  # A regression, whose outcomes can go some at a time.
        tables = samples.columns()
        found = job.run_by_columns(
            lambda part: [one[:, part] if i % 2 else one for i, one in enumerate(tables)],
            None,
            tables[1].shape[1],
            tables[0].shape[1],
        )
    elif own and shape and shape == samples.shape and not function.takes_axis:
        rows = [array.reshape(-1, array.shape[-1]) for array in samples.arrays]
        found = job.run_by_columns(lambda part: [one[part] for one in rows], None, len(rows[0]))
    else:
        found = job.run(samples.arrays, None, own)
    if samples.has_nan is None and np.isnan(found.estimate).any():
        messages.append("The statistic is NaN on the data itself, so it has no interval.")

    def export(values: AnyArray) -> AnyArray:
        return samples.export(values.reshape(shape + values.shape[1:]))

    about = Description(
        "BCa (grouped jackknife)" if job.groups_jackknife else method,
        confidence_level,
        alternative,
        " and ".join(design.describe() for design in designs),
        sum(design.n_items for design in designs),
        draws.first + draws.size,
        seed,
        messages,
        block_length,
    )
    result = report(found, about, export)
    announce(result.warnings)
    return result


def _earlier(result: Any, method: str, shape: tuple[int, ...]) -> tuple[Floats, Floats | None]:
    def distribution(attribute: str) -> Floats:
        if getattr(result, attribute, None) is None:
            raise InputError(f"bootstrap_result has no {attribute}")
        values = to_numpy(getattr(result, attribute))
        if values.ndim == 0 or values.shape[:-1] != shape:
            raise InputError(
                f"bootstrap_result has shape {values.shape}, but the statistic has {shape}"
            )
        return values.reshape(int(np.prod(shape)), values.shape[-1])

    values = distribution("bootstrap_distribution")
    return values, distribution("t_distribution") if method == "studentized" else None
