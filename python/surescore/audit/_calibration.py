"""Calibration of confidence, and of entropy."""

from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import Rng
from surescore._base.errors import InputError
from surescore._inference import bin_of, mean_score, share
from surescore.audit import _checks
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, Z, headline, verdict
from surescore.resampling import CalibrationError, FunctionOfSums
from surescore.results import Estimate

_BATCH_VALUES = 1 << 21
_GAP = FunctionOfSums(lambda entropy, sampled, loss, real: entropy / sampled - loss / real)


def calibration(
    correct: Any, confidence: Any, *, bins: int = 15, n_resamples: int = 1999, rng: Rng = 0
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
    outcome = _checks.binary("correct", correct)
    stated = _checks.probabilities("confidence", confidence, count=len(outcome))
    resampler, bins = Resampler(n_resamples, rng), int(CalibrationError(bins).bins)
    brier = mean_score((stated - outcome) ** 2, (0, 1))
    excess = mean_score(stated - outcome, (-1, 1))
    n_resamples = resampler.n_resamples
    by_confidence = np.argsort(stated, kind="stable")
    outcome, stated = outcome[by_confidence], stated[by_confidence]
    starts = np.unique(bin_of(stated, bins), return_index=True)[1]
    error = float(np.abs(np.add.reduceat(outcome - stated, starts)).sum() / len(stated))

    generator, null = np.random.default_rng(resampler.seed), np.empty(n_resamples)
    step = max(_BATCH_VALUES // len(stated), 1)
    for first in range(0, n_resamples, step):
        drawn = generator.random((len(null[first : first + step]), len(stated))) < stated
        gaps = np.add.reduceat(drawn - stated, starts, axis=1)
        null[first : first + step] = np.abs(gaps).sum(axis=1) / len(stated)
    p_value = (1 + np.count_nonzero(null >= error - 1e-12)) / (n_resamples + 1)
    cells = zip(np.split(outcome, starts[1:]), np.split(stated, starts[1:]), strict=True)
    side = "above" if excess.low > 0 else "below" if excess.high < 0 else ""
    leaning = side and f", and on average {side} the accuracy"
    return Audit(
        audit="calibration",
        finding=verdict(
            p_value,
            f"The confidences are miscalibrated{leaning}.",
            "The calibration error is no more than chance would give.",
        ),
        statistic="expected calibration error",
        estimate=error,
        low=max(error - _most_noise(outcome, starts, null, generator), 0.0),
        high=min(error + _upper_margin(outcome - stated), 1.0),
        p_value=float(p_value),
        measures={
            "error if calibrated": float(null.mean()),
            "Brier score": brier,
            "confidence less accuracy": excess,
        },
        rows=[
            {
                "confidence": float(said.mean()),
                "items": len(said),
                "accuracy": share(hit.sum(), len(hit)),
            }
            for hit, said in cells
        ],
        method=f"{bins} bins of equal width; a test against outcomes drawn from the confidences.",
        n_items=len(outcome),
        **resampler.record(),
    )


def _most_noise(outcome: Floats, starts: Any, null: Floats, generator: Any) -> float:
    """What chance could add to the error, whether accuracies are as stated or as they were seen."""
    sizes = np.diff(starts, append=len(outcome))
    accuracy = (np.add.reduceat(outcome, starts) + 1) / (sizes + 2)
    noise = np.zeros(len(null))
    for size, rate in zip(sizes, accuracy, strict=True):
        noise += np.abs(generator.binomial(size, rate, len(null)) - size * rate) / len(outcome)
    return float(np.quantile([noise, null], 0.975, axis=1).max())


def _upper_margin(residuals: Floats) -> float:
    """The error is at least the mean of the residuals, each signed as its bin's true gap is.

    That mean is unbiased for the true error. This is a score bound on it, whatever the signs are.
    """
    return float((Z * np.sqrt(residuals @ residuals + Z**2 / 4) + Z**2 / 2) / len(residuals))


def entropy_calibration(
    prompt: Any,
    position: Any,
    entropy: Any,
    loss: Any,
    *,
    temperature: Any = None,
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
    sampled = _checks.numbers("entropy", entropy, gaps=True)
    real = _checks.numbers("loss", loss, count=len(sampled), gaps=True)
    places = _checks.numbers("position", position, count=len(real))
    heats = (
        np.ones(len(real))
        if temperature is None
        else _checks.numbers("temperature", temperature, count=len(real))
    )
    prompts, names = _checks.groups("prompt", prompt, len(real))
    resampler, rows = Resampler(n_resamples, rng), []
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
        + verdict(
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
