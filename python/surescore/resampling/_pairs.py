"""Every pairwise difference among many models, from one pass over the data."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from surescore._base.arrays import (
    AnyArray,
    Floats,
    Integers,
    cast,
    is_tensor,
    namespace,
    to_numpy,
)
from surescore._base.checks import Rng, choice, fraction, seed_from, whole_number
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore._base.records import Record
from surescore._base.threads import get_num_threads
from surescore._small_samples import degrees_of_freedom
from surescore.resampling import _design, _options, _samples
from surescore.resampling._design import Design
from surescore.resampling._device import has_kernel, upload
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._p_values import adjust_p_values
from surescore.resampling._results import announce
from surescore.resampling._sums import BootstrapSums

LEAST_UNITS_FOR_MAX_T = 50
_ADJUSTMENTS = {"max-t": "bootstrap max-T", "holm": "Holm's adjustment", "bh": "Benjamini-Hochberg"}
_MOST_MODELS = 5000
_LEAST_GPU_MODELS = 32
_PAIRS_FOR_A_THREAD = 1 << 14
_LEAST_P_VALUE = float(np.finfo(float).tiny)


@dataclass(frozen=True, eq=False, kw_only=True)
class AllPairsResult(Record):
    """The differences between models, from `all_pairs`. Each array has an entry for each pair.

    Attributes
    ----------
    a, b
        The pair's two columns.
    estimate, standard_error
        The score of `a` less that of `b`, and its standard error.
    low, high, p_value
        The interval and the p-value, which hold for one pair at a time.
    simultaneous_low, simultaneous_high, p_adjusted
        Those that hold for all the pairs together.
    method, resampled
        What was done, in words.
    confidence_level
        The level of the intervals.
    degrees_of_freedom
        Those of the t distribution.
    n_items, n_resamples
        How many items and resamples there were.
    seed
        Pass it as ``rng`` to get the same result again.
    warnings
        Everything that was warned of.
    model_distribution
        The columns' own resampled scores, ``[models, resamples]``, on shared draws.

    Examples
    --------
    >>> scores = np.random.default_rng(0).normal([0, 0, 1], size=(200, 3))
    >>> pairs = surescore.all_pairs(scores, rng=0)
    >>> print(pairs.a, pairs.b, pairs.estimate.round() + 0)
    [0 0 1] [1 2 2] [ 0. -1. -1.]
    """

    a: AnyArray
    b: AnyArray
    estimate: AnyArray
    standard_error: AnyArray
    low: AnyArray
    high: AnyArray
    simultaneous_low: AnyArray
    simultaneous_high: AnyArray
    p_value: AnyArray
    p_adjusted: AnyArray
    method: str
    confidence_level: float
    degrees_of_freedom: int
    resampled: str
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]
    model_distribution: AnyArray = field(repr=False)


def all_pairs(
    scores: Any,
    *,
    weights: Any = None,
    baseline: int | None = None,
    adjustment: str = "max-t",
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    rng: Rng = None,
    clusters: Any = None,
    strata: Any = None,
    nan_policy: str = "raise",
) -> AllPairsResult:
    """Compare the mean scores of all pairs of models on the same items.

    Each pair gets a paired, cluster-robust t interval. One bootstrap of all the models gives the
    distribution of the largest t statistic, and so simultaneous intervals and Westfall and Young's
    step-down p-values. Scores of 0 and 1 are given one more disagreement each way, as in Bonett
    and Price's interval. `compare` also allows for skew, which matters if the items are few.

    Parameters
    ----------
    scores
        ``[items, models]``.
    weights
        ``[items]`` or ``[items, models]``. A model's score is then the sum of its scores over the
        sum of its weights, as bits per byte is.
    baseline
        A column's number. Only the differences from that column are then tested.
    adjustment
        How `p_adjusted` allows for the pairs: ``"max-t"``, ``"holm"`` or ``"bh"``. With the last
        two, the simultaneous intervals are Bonferroni's. Max-T needs the equivalent of 50
        independent items, and with fewer, Holm's method takes its place.
    n_resamples, confidence_level, rng, clusters, strata
        As in `bootstrap`.
    nan_policy
        ``"raise"``, or ``"omit"`` to leave out every item that holds NaN.

    Returns
    -------
    AllPairsResult
        The difference, the intervals and the p-values of each pair.

    Examples
    --------
    >>> scores = np.random.default_rng(0).normal([0, 0, 1], size=(200, 3))
    >>> pairs = surescore.all_pairs(scores, rng=0)
    >>> print(pairs.p_adjusted < 0.01)
    [False  True  True]
    """
    n_resamples = _options.check_resamples(n_resamples)
    confidence_level = fraction("confidence_level", confidence_level)
    adjustment = choice("adjustment", adjustment, tuple(_ADJUSTMENTS), any_case=True)
    seed = seed_from(rng)
    given = [scores]
    if weights is not None:
        weights = to_numpy(weights)
        given.append(weights[:, None] if weights.ndim == 1 else weights)
    samples = _samples.prepare(given, axis=0, block=len(given), nan_policy=nan_policy)
    if len(samples.shape) != 1 or not 2 <= samples.shape[0] <= _MOST_MODELS:
        raise InputError(f"scores must be [items, models], with 2 to {_MOST_MODELS:,} models")
    if samples.has_nan is not None:
        raise InputError("all_pairs takes nan_policy='raise' or 'omit'")
    n_models = samples.shape[0]
    _options.check_result_size(n_resamples, n_models)
    labels = {"clusters": clusters, "strata": strata}
    (design,) = _design.build_all(
        samples, len(given), labels, two_level=False, scheme="multinomial"
    )
    freedom = design.n_units - design.n_strata
    if freedom < 1:
        raise InputError("every stratum has one unit, so there is no variation to measure")

    on_gpu = n_models >= _LEAST_GPU_MODELS and all(
        has_kernel(design.device, name) for name in ("bootstrap", "max-t")
    )

    def place(values: AnyArray) -> AnyArray:
        """With many models, everything that grows with them is computed on the data's GPU."""
        return upload(values, design.device) if on_gpu else values

    tables = [_samples.real(table, "all_pairs") for table in samples.columns()]
    a, b = _pairs(n_models, baseline)
    if design.unit_of_item is None:  # Clusters and strata are summed on the host, in a fixed order.
        a, b, *tables = map(place, (a, b, *tables))
    tables = [cast(table, "float64") for table in tables]
    models = _Models(tables[0], tables[1] if weights is not None else None, design)
    estimate, error = place(models.scores[a] - models.scores[b]), place(models.errors(a, b))
    # The bootstrap leaves out Bessel's correction, which the standard errors have.
    spread = error * math.sqrt(freedom / design.n_units)
    if weights is None and ((tables[0] == 0) | (tables[0] == 1)).all():
        error = (error**2 + 2 / design.n_items**2) ** 0.5
    freedom = min(freedom, models.degrees_of_freedom)
    if adjustment == "max-t" and models.effective_units < LEAST_UNITS_FOR_MAX_T - 1e-6:
        adjustment = "holm"
    a, b, deviations = place(a), place(b), place(models.resample(Draws(seed, 0, 0, n_resamples)))
    with np.errstate(all="ignore"):
        t_values = to_numpy(namespace(error).where(estimate == 0, 0, abs(estimate) / error))
    tails = _on_threads(lambda t: _tails(t, freedom, design.n_units), t_values)
    p_value, thresholds = map(place, tails)
    alpha = 1 - confidence_level
    if adjustment == "max-t":
        maxima, p_adjusted = _max_t(deviations, a, b, spread, p_value, thresholds)
        # In theory max-T lies between no adjustment and Bonferroni's; beyond is Monte Carlo error.
        level = np.clip(2 * ndtr(-np.quantile(maxima, 1 - alpha)), alpha / len(a), alpha)
    else:
        p_adjusted, level = adjust_p_values(tails[0], method=adjustment), alpha / len(a)
    margin = error * -float(stdtrit(freedom, alpha / 2))
    joint_margin = error * -float(stdtrit(freedom, level / 2))

    messages = samples.warnings + design.cautions()
    if flat := int((error == 0).sum()):
        messages.append(f"Pairs whose difference never varies, so has no interval width: {flat:,}.")
    announce(messages)
    export = samples.export
    return AllPairsResult(
        a=export(a),
        b=export(b),
        estimate=export(estimate),
        standard_error=export(error),
        low=export(estimate - margin),
        high=export(estimate + margin),
        simultaneous_low=export(estimate - joint_margin),
        simultaneous_high=export(estimate + joint_margin),
        p_value=export(p_value),
        p_adjusted=export(p_adjusted),
        method=f"paired t, with {_ADJUSTMENTS[adjustment]}",
        confidence_level=confidence_level,
        degrees_of_freedom=freedom,
        resampled=design.describe(),
        n_items=design.n_items,
        n_resamples=n_resamples,
        seed=seed,
        warnings=tuple(messages),
        model_distribution=export((deviations + place(models.scores) + models.offset).T),
    )


def _pairs(n_models: int, baseline: int | None) -> tuple[Integers, Integers]:
    if baseline is None:
        a, b = np.triu_indices(n_models, 1)
        return a, b
    baseline = whole_number("baseline", baseline, low=0, high=n_models - 1)
    return np.delete(np.arange(n_models), baseline), np.full(n_models - 1, baseline)


class _Models:
    """Each model's score, less a common `offset`, and each unit's share in its error.

    The arrays are NumPy's, or tensors on a GPU.
    """

    def __init__(self, scores: AnyArray, weights: AnyArray, design: Design) -> None:
        self._design, self._xp = design, namespace(scores)
        if weights is None or (weights == weights[:, :1]).all():
            weights = self._xp.ones_like(scores[:, :1]) if weights is None else weights[:, :1]
        self._total = weights.sum(axis=0)
        if not (self._total > 0).all() or (weights < 0).any():
            raise InputError("weights must not be negative, and must have a positive sum")
        self.offset = float(scores[:, 0].sum() / self._total[0])
        centred = scores - self.offset * weights
        self.scores = centred.sum(axis=0) / self._total
        self._residuals = design.by_unit(centred - self.scores * weights)
        self._weights = design.by_unit(weights)
        leverage = to_numpy(self._weights / self._total).T
        self.effective_units = 1 / np.vecdot(leverage, leverage).max()  # Kish's.
        self.degrees_of_freedom = max(round(degrees_of_freedom(leverage).min()), 1)

    def errors(self, a: AnyArray, b: AnyArray) -> AnyArray:
        xp, starts, sizes = self._xp, self._design.strata[:-1], np.diff(self._design.strata)
        # A heavy unit pulls the mean toward itself, which shrinks its residual. This undoes that.
        rest = (1 - self._weights / self._total).clip(1e-12, None) / (1 - 1 / len(self._weights))
        shares = self._residuals / (self._total * xp.sqrt(rest))
        if len(sizes) == 1:
            shares -= shares.mean(axis=0)
            shares *= math.sqrt(len(shares) / (len(shares) - 1))
        else:
            shares -= np.repeat(np.add.reduceat(shares, starts) / sizes[:, None], sizes, axis=0)
            shares *= np.repeat(np.sqrt(sizes / np.maximum(sizes - 1, 1)), sizes)[:, None]
        products = shares.T @ shares
        separate = products[a, a] + products[b, b]
        variances = separate - 2 * products[a, b]
        # Nearly equal models cancel in that formula, so theirs are summed directly.
        close, step = xp.where(variances < 1e-6 * separate)[0], batch_size(len(shares))
        for start in range(0, len(close), step):
            pairs = close[start : start + step]
            variances[pairs] = ((shares[:, a[pairs]] - shares[:, b[pairs]]) ** 2).sum(axis=0)
        return xp.sqrt(xp.where(variances > 1e-28 * separate, variances, 0))

    def resample(self, draws: Draws) -> AnyArray:
        """Return the resampled scores less the observed ones, ``[resamples, models]``."""
        sums = BootstrapSums(self._design, self._xp.hstack([self._residuals, self._weights]))(draws)
        residuals, totals = self._xp.hsplit(sums, [self._residuals.shape[1]])
        return residuals / self._xp.where(totals > 0, totals, math.inf)


def _tails(t_values: Floats, freedom: int, n_units: int) -> Floats:
    """Return the p-values, and the same on the normal scale, which bootstrap maxima are on."""
    # A difference that never varies has no t statistic. Its exact sign-flip p-value serves.
    p_value = np.where(np.isinf(t_values), 2.0 ** (1 - n_units), 2 * stdtr(freedom, -t_values))
    p_value = np.maximum(p_value, _LEAST_P_VALUE)
    return np.stack([p_value, -ndtri(p_value / 2)])


def _on_threads(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """SciPy's special functions use one thread, and release the interpreter's lock."""
    threads = min(get_num_threads(), len(values) // _PAIRS_FOR_A_THREAD)
    if threads < 2:
        return function(values)
    with ThreadPoolExecutor(threads) as pool:
        return np.hstack(list(pool.map(function, np.array_split(values, threads))))


def _max_t(
    deviations: AnyArray,
    a: AnyArray,
    b: AnyArray,
    spread: AnyArray,
    p_value: AnyArray,
    thresholds: AnyArray,
) -> tuple[Floats, AnyArray]:
    """Return each resample's largest t statistic, and the adjusted p-values."""
    xp = namespace(deviations)
    order = xp.argsort(-p_value, stable=True)
    inverse = 1 / xp.where(spread > 0, spread, math.inf)
    contrasts = (a[order], b[order], inverse[order], thresholds[order])
    maxima: AnyArray
    exceeded: AnyArray
    if is_tensor(deviations):
        from surescore.resampling import _gpu

        maxima, exceeded = _gpu.max_t(deviations, *contrasts)
    else:
        maxima, exceeded = core.max_t(deviations, *contrasts)
    # Beyond Holm's adjustment is Monte Carlo error.
    holm = _stepped_down(p_value[order] * xp.ones_like(p_value).cumsum(0))
    adjusted = xp.empty_like(p_value)
    adjusted[order] = xp.minimum(_stepped_down((exceeded + 1) / (len(maxima) + 1)), holm)
    return to_numpy(maxima), xp.maximum(adjusted, p_value)


def _stepped_down(values: AnyArray) -> AnyArray:
    """Raise each value to the largest of those after it."""
    if is_tensor(values):
        return values.flip(0).cummax(0).values.flip(0)
    return np.maximum.accumulate(values[::-1])[::-1]
