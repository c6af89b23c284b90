"""Every pairwise difference among many models, from one pass over the data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from surescore._arrays import Array, Floats, Integers
from surescore._checks import Rng, fraction, seed_from, whole_number
from surescore._errors import InputError
from surescore._native import core
from surescore._records import Record
from surescore.resampling import _design, _options, _samples
from surescore.resampling._adjust import adjust_p_values
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._results import announce
from surescore.resampling._sums import BootstrapSums

_MOST_MODELS = 5000
_LEAST_P_VALUE = float(np.finfo(float).tiny)


@dataclass(frozen=True, eq=False, kw_only=True)
class AllPairsResult(Record):
    """Entry i of each array is for column ``a[i]`` minus column ``b[i]``.

    `low`, `high` and `p_value` hold for one pair at a time. The simultaneous intervals and
    `p_adjusted` hold for all the pairs together. `model_distribution` is the bootstrap distribution
    of the columns' own scores, ``[models, resamples]``, on shared draws.
    """

    a: Array
    b: Array
    estimate: Array
    standard_error: Array
    low: Array
    high: Array
    simultaneous_low: Array
    simultaneous_high: Array
    p_value: Array
    p_adjusted: Array
    method: str
    confidence_level: float
    degrees_of_freedom: int
    resampled: str
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]
    model_distribution: Array = field(repr=False)


def all_pairs(
    scores: Any,
    *,
    weights: Any = None,
    baseline: int | None = None,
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
    step-down p-values. These are large-sample methods; `compare` chooses others for small ones.

    Args:
        scores: ``[items, models]``.
        weights: ``[items]`` or ``[items, models]``. A model's score is then the sum of its scores
            over the sum of its weights, as bits per byte is.
        baseline: A column; only each other column minus this one is tested.

    Other arguments are those of `bootstrap`.
    """
    n_resamples = _options.check_resamples(n_resamples)
    confidence_level = fraction("confidence_level", confidence_level)
    seed = seed_from(rng)
    given = [scores]
    if weights is not None:
        weights = _samples.to_numpy(weights)
        given.append(weights[:, None] if weights.ndim == 1 else weights)
    samples = _samples.prepare(given, axis=0, block=len(given), nan_policy=nan_policy)
    if len(samples.shape) != 1 or not 2 <= samples.shape[0] <= _MOST_MODELS:
        raise InputError(f"scores must be [items, models], with 2 to {_MOST_MODELS:,} models")
    if samples.spoiled is not None:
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

    a, b = _pairs(n_models, baseline)
    tables = [_samples.as_floats(table, "all_pairs") for table in samples.columns()]
    models = _Models(tables[0], tables[1] if weights is not None else None, design)
    estimate, error = models.scores[a] - models.scores[b], models.errors(a, b)
    deviations = models.resample(Draws(seed, 0, 0, n_resamples))
    with np.errstate(all="ignore"):
        t_values = np.where(estimate == 0, 0, np.abs(estimate) / error)
    # A difference that never varies has no t statistic. Its exact sign-flip p-value serves.
    p_value = np.where(
        np.isinf(t_values), 2.0 ** (1 - design.n_units), 2 * stdtr(freedom, -t_values)
    )
    p_value = np.maximum(p_value, _LEAST_P_VALUE)
    # The bootstrap leaves out Bessel's correction, which the standard errors have.
    spread = error * np.sqrt(freedom / design.n_units)
    p_adjusted, level = _max_t(deviations, a, b, spread, p_value, 1 - confidence_level)
    margin = -stdtrit(freedom, (1 - confidence_level) / 2) * error
    joint_margin = -stdtrit(freedom, level / 2) * error

    messages = samples.warnings + design.cautions()
    if flat := np.count_nonzero(error == 0):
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
        method="paired t, with bootstrap max-T",
        confidence_level=confidence_level,
        degrees_of_freedom=freedom,
        resampled=design.describe(),
        n_items=design.n_items,
        n_resamples=n_resamples,
        seed=seed,
        warnings=tuple(messages),
        model_distribution=export((deviations + models.scores + models.offset).T),
    )


def _pairs(n_models: int, baseline: int | None) -> tuple[Integers, Integers]:
    if baseline is None:
        a, b = np.triu_indices(n_models, 1)
        return a, b
    baseline = whole_number("baseline", baseline, low=0, high=n_models - 1)
    return np.delete(np.arange(n_models), baseline), np.full(n_models - 1, baseline)


class _Models:
    """Each model's score, less a common `offset`, and each unit's share in its error."""

    def __init__(self, scores: Floats, weights: Floats | None, design: Design) -> None:
        self._design = design
        if weights is None or (weights == weights[:, :1]).all():
            weights = np.ones((len(scores), 1)) if weights is None else weights[:, :1]
        self._total = weights.sum(axis=0)
        if not (self._total > 0).all() or (weights < 0).any():
            raise InputError("weights must not be negative, and must have a positive sum")
        self.offset = float(scores[:, 0].sum() / self._total[0])
        centred = scores - self.offset * weights
        self.scores = centred.sum(axis=0) / self._total
        self._residuals = design.by_unit(centred - self.scores * weights)
        self._weights = design.by_unit(weights)

    def errors(self, a: Integers, b: Integers) -> Floats:
        starts, sizes = self._design.strata[:-1], np.diff(self._design.strata)
        shares = self._residuals / self._total
        shares -= np.repeat(np.add.reduceat(shares, starts) / sizes[:, None], sizes, axis=0)
        shares *= np.repeat(np.sqrt(sizes / np.maximum(sizes - 1, 1)), sizes)[:, None]
        products = shares.T @ shares
        separate = products[a, a] + products[b, b]
        variances = separate - 2 * products[a, b]
        # Nearly equal models cancel in that formula, so theirs are summed directly.
        close, step = np.flatnonzero(variances < 1e-6 * separate), batch_size(len(shares))
        for start in range(0, len(close), step):
            pairs = close[start : start + step]
            variances[pairs] = ((shares[:, a[pairs]] - shares[:, b[pairs]]) ** 2).sum(axis=0)
        return np.sqrt(np.where(variances > 1e-28 * separate, variances, 0))

    def resample(self, draws: Draws) -> Floats:
        """Return the resampled scores less the observed ones, ``[resamples, models]``."""
        sums = BootstrapSums(self._design, np.hstack([self._residuals, self._weights]))(draws)
        residuals, totals = np.hsplit(sums, [self._residuals.shape[1]])
        return np.asarray(residuals / np.where(totals > 0, totals, np.inf))


def _max_t(
    deviations: Floats, a: Integers, b: Integers, spread: Floats, p_value: Floats, alpha: float
) -> tuple[Floats, float]:
    """Return the adjusted p-values, and the level for each pair that gives `alpha` over all.

    Bootstrap maxima are on the normal scale, so t statistics meet them through their p-values.
    """
    order = np.argsort(-p_value, kind="stable")
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    thresholds = -ndtri(p_value[order] / 2)
    maxima, exceeded = core.max_t(deviations, a[order], b[order], inverse[order], thresholds)
    adjusted = np.empty_like(p_value)
    adjusted[order] = np.maximum.accumulate(((exceeded + 1) / (len(maxima) + 1))[::-1])[::-1]
    # In theory max-T lies between no adjustment and Bonferroni's; beyond is Monte Carlo error.
    level = np.clip(2 * ndtr(-np.quantile(maxima, 1 - alpha)), alpha / len(p_value), alpha)
    return np.clip(adjusted, p_value, adjust_p_values(p_value)), float(level)
