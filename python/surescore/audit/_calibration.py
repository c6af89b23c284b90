"""Calibration of confidence, and of entropy."""

from typing import Any

import numpy as np
from scipy import sparse

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng
from surescore._base.errors import InputError
from surescore._inference import bin_of
from surescore._small_samples import degrees_of_freedom, widening
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, headline
from surescore.resampling import CalibrationError, FunctionOfSums
from surescore.results import Estimate

_BATCH_VALUES = 1 << 21
_FEW_CLUSTERS = 3
_GAP = FunctionOfSums(lambda entropy, sampled, loss, real: entropy / sampled - loss / real)


def calibration(
    correct: Any,
    confidence: Any,
    *,
    bins: int = 15,
    clusters: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1999,
    rng: Rng = 0,
) -> Audit:
    """Measure calibration error and the Brier score, and test that confidence is calibrated.

    Calibration error is above 0 by chance alone, so the test draws outcomes from the confidences
    themselves.

    Parameters
    ----------
    correct
        Whether each answer was right.
    confidence
        The model's probability that it was.
    bins
        The number of bins, of equal width.
    clusters
        A label for each answer. Those that share one, such as answers about one passage, are not
        taken as independent.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        Its ``rows`` are the bins of the reliability plot, and its ``measures`` have the Brier score
        and the error that chance alone gives.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> confidence = rng.uniform(0.5, 1, 1000)
    >>> found = surescore.audit.calibration(rng.random(1000) < confidence - 0.1, confidence)
    >>> found.p_value < 0.01
    True
    """
    level = Level(confidence_level)
    outcome = _checks.binary("correct", correct)
    stated = _checks.probabilities("confidence", confidence, count=len(outcome))
    resampler, bins = Resampler(level, n_resamples, rng), int(CalibrationError(bins).bins)
    units = _checks.clusters(clusters, len(outcome))
    brier = level.mean((stated - outcome) ** 2, (0, 1), units)
    excess = level.mean(stated - outcome, (-1, 1), units)
    n_resamples = resampler.n_drawn = resampler.n_resamples
    by_confidence = np.argsort(stated, kind="stable")
    outcome, stated = outcome[by_confidence], stated[by_confidence]
    units = None if units is None else units[by_confidence]
    starts = np.unique(bin_of(stated, bins), return_index=True)[1]
    error = float(np.abs(np.add.reduceat(outcome - stated, starts)).sum() / len(stated))

    generator, null = np.random.default_rng(resampler.seed), np.empty(n_resamples)
    step = max(_BATCH_VALUES // len(stated), 1)
    for first in range(0, n_resamples, step):
        drawn = generator.random((len(null[first : first + step]), len(stated))) < stated
        gaps = np.add.reduceat(drawn - stated, starts, axis=1)
        null[first : first + step] = np.abs(gaps).sum(axis=1) / len(stated)
    nulls, noises = [null], [null, _noise(outcome, starts, n_resamples, generator)]
    upper = _upper_margin(outcome - stated, level.z)
    method = f"{bins} bins of equal width; a test against outcomes drawn from the confidences"
    if units is not None:
        by_cluster = _ClusterResiduals(outcome, stated, starts, units)
        nulls = [null * by_cluster.inflation, by_cluster.flipped(n_resamples, generator)]
        noises = [one * by_cluster.inflation for one in noises]
        noises.append(by_cluster.noise(n_resamples, generator, level))
        upper = max(upper * by_cluster.inflation, by_cluster.upper_margin(level))
        method += ", and against flips of each cluster's residuals"
    p_value = (1 + max(np.count_nonzero(one >= error - 1e-12) for one in nulls)) / (n_resamples + 1)
    most_noise = float(np.quantile(noises, 1 - level.alpha / 2, axis=1).max())
    side = "above" if excess.low > 0 else "below" if excess.high < 0 else ""
    leaning = side and f", and on average {side} the accuracy"
    return Audit(
        audit="calibration",
        finding=level.verdict(
            p_value,
            f"The confidences are miscalibrated{leaning}.",
            "The calibration error is no more than chance would give.",
        ),
        statistic="expected calibration error",
        estimate=error,
        low=max(error - most_noise, 0.0),
        high=min(error + upper, 1.0),
        p_value=float(p_value),
        measures={
            "error if calibrated": float(np.mean(nulls, axis=1).max()),
            "Brier score": brier,
            "confidence less accuracy": excess,
        },
        rows=[
            {
                "confidence": float(stated[at].mean()),
                "items": len(at),
                "accuracy": level.share(outcome[at].sum(), len(at))
                if units is None
                else level.mean(outcome[at], (0, 1), units[at]),
            }
            for at in np.split(np.arange(len(stated)), starts[1:])
        ],
        method=f"{method}.",
        n_items=len(outcome),
        **resampler.record(),
    )


def _noise(outcome: Floats, starts: Any, count: int, generator: Any) -> Floats:
    """Draw what chance could add to the error, if each bin's accuracy is as it was seen."""
    sizes = np.diff(starts, append=len(outcome))
    accuracy = (np.add.reduceat(outcome, starts) + 1) / (sizes + 2)
    noise = np.zeros(count)
    for size, rate in zip(sizes, accuracy, strict=True):
        noise += np.abs(generator.binomial(size, rate, count) - size * rate) / len(outcome)
    return noise


def _upper_margin(residuals: Floats, z: float) -> float:
    """The error is at least the mean of the residuals, each signed as its bin's true gap is.

    That mean is unbiased for the true error. This is a score bound on it, whatever the signs are.
    """
    return float((z * np.sqrt(residuals @ residuals + z**2 / 4) + z**2 / 2) / len(residuals))


class _ClusterResiduals:
    """Each cluster's part in each bin's gap between accuracy and confidence."""

    def __init__(self, outcome: Floats, stated: Floats, starts: Any, units: Integers) -> None:
        cells = units, np.searchsorted(starts, np.arange(len(units)), "right") - 1
        self._gaps, self._shares = (
            sparse.csr_array((values / len(units), cells))
            for values in (outcome - stated, np.ones(len(units)))
        )
        shares = self._shares.sum(axis=1)
        self._n_units, self._df = 1 / (shares @ shares), degrees_of_freedom(shares[None]).item()
        # If few clusters show the rarer outcome, nothing says how alike a cluster's items are.
        n_showing = min(len(np.unique(units[outcome == value])) for value in (0, 1))
        correlation = (_FEW_CLUSTERS / max(n_showing, _FEW_CLUSTERS)) ** 2
        self.inflation = float(np.sqrt(1 + correlation * (len(units) / self._n_units - 1)))

    def flipped(self, count: int, generator: Any) -> Floats:
        """Draw the error of calibrated confidences, by the wild cluster bootstrap."""
        return np.asarray(np.abs(self._signed_sums(self._gaps, count, generator)).sum(axis=1))

    def noise(self, count: int, generator: Any, level: Level) -> Floats:
        """Draw what chance could add to the error, if each bin's gap is as it was seen."""
        centred = self._gaps - self._shares * (self._gaps.sum(axis=0) / self._shares.sum(axis=0))
        noise = np.abs(self._signed_sums(centred, count, generator)).sum(axis=1)
        return np.asarray(noise * widening(level.alpha, self._n_units, self._df))

    def upper_margin(self, level: Level) -> float:
        """Bound the same mean as `_upper_margin` does, with each cluster's signs at their worst."""
        error = np.linalg.norm(abs(self._gaps).sum(axis=1))
        return float(error * level.z * widening(level.alpha, self._n_units, self._df))

    @staticmethod
    def _signed_sums(table: Any, count: int, generator: Any) -> Floats:
        n_clusters = table.shape[0]
        step = max(_BATCH_VALUES // n_clusters, 1)
        sizes = np.diff(np.arange(0, count, step), append=count)
        return np.vstack([generator.choice([-1.0, 1.0], (n, n_clusters)) @ table for n in sizes])


def entropy_calibration(
    prompt: Any,
    position: Any,
    entropy: Any,
    loss: Any,
    *,
    temperature: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1999,
    rng: Rng = 0,
) -> Audit:
    """Compare a model's entropy on its own samples with its log loss on real text (2511.11966).

    The arguments are the columns of a long table, such as `surescore.measure_entropy` returns.

    Parameters
    ----------
    prompt, position
        Each row's prompt, and its token's place in the continuation.
    entropy
        The entropy of the next token along the model's own sample, or NaN once that has ended.
    loss
        The loss on the real continuation's token, or NaN once that has ended.
    temperature
        Each row's sampling temperature, if there are several.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.
    n_resamples, rng
        The number of resamples, and their seed.

    Returns
    -------
    Audit
        Its ``rows`` have the gap at each temperature and position. The headline is for the
        temperature nearest to 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> prompt, position = np.indices((50, 8)).reshape(2, -1)
    >>> entropy, loss = rng.normal([[2.5], [2.0]], 0.3, (2, 400))
    >>> round(surescore.audit.entropy_calibration(prompt, position, entropy, loss).estimate, 1)
    0.5
    """
    level = Level(confidence_level)
    sampled = _checks.numbers("entropy", entropy, gaps=True)
    real = _checks.numbers("loss", loss, count=len(sampled), gaps=True)
    places = _checks.numbers("position", position, count=len(real))
    heats = (
        np.ones(len(real))
        if temperature is None
        else _checks.numbers("temperature", temperature, count=len(real))
    )
    prompts, names = _checks.groups("prompt", prompt, len(real))
    resampler, rows = Resampler(level, n_resamples, rng), []
    gaps: dict[float, Estimate] = {}
    for heat in sorted(np.unique(heats).tolist(), key=lambda heat: abs(heat - 1)):
        here = heats == heat
        steps, step = np.unique(places[here], return_inverse=True)
        row = np.unique(prompts[here], return_inverse=True)[1]
        if row.max() == 0 or np.isnan(sampled[here]).all() or np.isnan(real[here]).all():
            raise InputError(f"temperature {heat:g} needs an entropy, a loss and two prompts")
        sums = [
            part for values in (sampled, real) for part in _sums_and_counts(values[here], row, step)
        ]
        totals = [part.sum(axis=1) for part in sums]
        gaps[heat] = resampler.interval(totals, _GAP)
        if len(gaps) == 1:
            shares = _shares(*totals[:2]) - _shares(*totals[2:])
            p_value = resampler.test(shares, "mean", permutation_type="samples").p_value
        # A position needs enough prompts still running for an interval.
        busy = np.minimum(sums[1].sum(axis=0), sums[3].sum(axis=0)) >= min(len(sums[0]), 10)
        if busy.any():
            curve = resampler.bootstrap([part[:, busy] for part in sums], _GAP)
            ends = zip(
                curve.estimate.tolist(), curve.low.tolist(), curve.high.tolist(), strict=True
            )
            rows += [
                {"temperature": heat, "position": int(place), "gap": Estimate(*end)}
                for place, end in zip(steps[busy], ends, strict=True)
            ]
    heat, gap = next(iter(gaps.items()))
    side = "above" if gap.estimate > 0 else "below"
    return Audit(
        audit="entropy_calibration",
        finding=f"At temperature {heat:g}, the model's entropy on its own samples "
        + level.verdict(
            p_value,
            f"is {side} its loss on real text.",
            "is not clearly off its loss on real text.",
        ),
        statistic="entropy less log loss, in nats per token",
        **headline(gap),
        p_value=float(p_value),
        measures={f"at temperature {heat:g}": gaps[heat] for heat in sorted(gaps)},
        rows=rows,
        method="Tokens are pooled and prompts are jackknifed; the test flips each prompt's share.",
        n_items=len(names),
        **resampler.record(),
    )


def _sums_and_counts(values: Floats, row: Any, step: Any) -> tuple[Floats, Floats]:
    """Return two ``[prompts, positions]`` tables."""
    shape, present = (row.max() + 1, step.max() + 1), ~np.isnan(values)
    if shape[0] * shape[1] > 100 * len(values) + 10**6:
        raise InputError("position must count tokens from the prompt's end, alike for all prompts")
    sums, counts = np.zeros(shape), np.zeros(shape)
    np.add.at(sums, (row[present], step[present]), values[present])
    np.add.at(counts, (row[present], step[present]), 1)
    return sums, counts


def _shares(sums: Floats, counts: Floats) -> Floats:
    """Split a pooled mean among the prompts, so that the parts vary as the mean does."""
    mean = sums.sum() / counts.sum()
    return np.asarray((sums - mean * counts) / counts.sum() + mean / len(sums))
