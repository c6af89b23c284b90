"""The `predict` function, and what it returns."""

import math
from dataclasses import dataclass

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import Bounds, Rng, fraction, seed_from
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._base.records import Record
from surescore._panel import benchmarks_of, formats_of, pivot, table_of_scores
from surescore.results import Results, Study
from surescore.sweeps._factors import check_size, fit_factors
from surescore.sweeps._layout import lay_out_prediction
from surescore.sweeps._table import Link, conditional, gains, is_linked

_FOLDS = 5
_LEAST_MODELS = 3  # That a benchmark needs, to be predicted.


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictedScore(Record):
    """A score that was not measured.

    Attributes
    ----------
    model, benchmark
        Their names.
    estimate, low, high
        The predicted score, and an interval for what a run would give.

    Examples
    --------
    >>> skills, hardness = np.linspace(0.3, 0.9, 12), np.linspace(0.5, 2, 6)
    >>> rows = [(f"m{m}", f"b{b}", skills[m] ** hardness[b]) for m, b in np.ndindex(12, 6)]
    >>> table = surescore.Results(dict(zip(["model", "item", "score"], zip(*rows[1:]))))
    >>> surescore.predict(table, leaderboard=True).scores[0].benchmark
    'b0'
    """

    model: str
    benchmark: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Study):
    """Predicted scores for the benchmarks that each model has not run.

    Attributes
    ----------
    scores
        One for each gap in the table. They are not `Results`, so no test can take them for data.
    run_next
        For each model, the benchmark that would tell most about its other gaps.
    median_error
        The median error on known scores that were hidden in turn, as a share of the full mark. It
        is None if no benchmark has a full mark.
    n_known
        How many scores the table has.
    confidence_level, seed
        How the intervals were made.
    formats
        The formats in which the files were read.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> skills, hardness = np.linspace(0.3, 0.9, 12), np.linspace(0.5, 2, 6)
    >>> rows = [(f"m{m}", f"b{b}", skills[m] ** hardness[b]) for m, b in np.ndindex(12, 6)]
    >>> table = surescore.Results(dict(zip(["model", "item", "score"], zip(*rows[1:]))))
    >>> surescore.predict(table, leaderboard=True).run_next
    {'m0': 'b0'}
    """

    _lay_out = lay_out_prediction

    scores: tuple[PredictedScore, ...]
    run_next: dict[str, str]
    median_error: float | None
    n_known: int
    confidence_level: float
    seed: int
    formats: tuple[str, ...] = ()
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Prediction(scores={len(self.scores)}, warnings={len(self.warnings)})"


def predict(
    results: Results,
    *,
    metric: str | None = None,
    bounds: Bounds | None = None,
    leaderboard: bool | None = None,
    confidence_level: float = 0.95,
    rng: Rng = 0,
) -> Prediction:
    """Predict each model's score on the benchmarks that it has not run, from those that it has.

    Parameters
    ----------
    results
        The scores of many models on several benchmarks, with gaps.
    metric
        The metric to use. By default, each benchmark's first.
    bounds
        The least and the greatest score that an item can get, as in `compare`.
    leaderboard
        Whether each item is really a benchmark's total. By default it is guessed.
    confidence_level
        The share of real scores that the intervals should hold.
    rng
        The seed of the fit.

    Returns
    -------
    Prediction
        A predicted score for each gap, and the benchmark to run next for each model.

    Examples
    --------
    >>> skills, hardness = np.linspace(0.3, 0.9, 12), np.linspace(0.5, 2, 6)
    >>> rows = [(f"m{m}", f"b{b}", skills[m] ** hardness[b]) for m, b in np.ndindex(12, 6)]
    >>> table = surescore.Results(dict(zip(["model", "item", "score"], zip(*rows[1:]))))
    >>> gap = surescore.predict(table, leaderboard=True).scores[0]
    >>> round(gap.estimate, 2), round(0.3**0.5, 2)
    (0.55, 0.55)
    """
    level, seed, notes = fraction("confidence_level", confidence_level), seed_from(rng), Notes()
    names, columns, ceilings, units, limits, rare = [], [], [], [], [], []
    for given in benchmarks_of(results, metric, notes, bounds=bounds, leaderboard=leaderboard):
        if (panel := pivot(given)) is None:
            continue
        if len(panel.models) < _LEAST_MODELS or not np.ptp(panel.means):
            rare.append(panel.benchmark)
            continue
        names.append(panel.benchmark)
        ceilings.append(panel.metric.full_mark)
        limits.append(panel.metric.bounds or (None, None))
        units.append(panel.sign * (ceilings[-1] or 1))
        columns.append((panel.models, panel.means / units[-1]))
    if len(names) < 2:
        raise InputError(
            f"a prediction needs two benchmarks on which {_LEAST_MODELS} models differ. If each "
            "item is a benchmark's total, pass leaderboard=True (--leaderboard)"
        )
    if rare:
        notes.add(f"left out {listed(rare)}: fewer than {_LEAST_MODELS} models differ on each")
    models, table = table_of_scores(columns)
    check_size(table := table.T)
    link, is_known = Link.of(table, ceilings), ~np.isnan(table)
    reach, median_error = _validated(table, link, level, seed)
    fit = fit_factors(link.forward(table), seed)
    ends = np.array([link.back(fit.centre + side * reach * fit.spread) for side in (0, -1, 1)])
    ends *= units
    ends[1:].sort(axis=0)
    least, most = np.array(limits, float).T  # NaN stands for no bound.
    ends, can_tell = np.fmin(np.fmax(ends, least), most), is_linked(is_known)
    if not can_tell.all():
        notes.add(
            f"{(~can_tell).sum():,} scores are not predicted: the table falls into groups of "
            "models that share no benchmark"
        )
    scores, run_next = [], {}
    for row, model in enumerate(models):
        if len(gaps := np.flatnonzero(~is_known[row] & can_tell[row])):
            told = gains(conditional(fit.covariance, is_known[row]), 1.0 * ~is_known[row])
            run_next[model] = names[gaps[told[gaps].argmax()]]
        scores += [
            PredictedScore(model=model, benchmark=names[gap], estimate=mid, low=low, high=high)
            for gap, (mid, low, high) in zip(gaps, ends[:, row, gaps].T.tolist(), strict=True)
        ]
    return Prediction(
        scores=tuple(scores),
        run_next=run_next,
        median_error=median_error,
        n_known=int(is_known.sum()),
        confidence_level=confidence_level,
        seed=seed,
        formats=formats_of(results),
        warnings=notes.warnings(),
    )


def _validated(table: Floats, link: Link, level: float, seed: int) -> tuple[float, float | None]:
    """Hide each known score in turn. Return the spreads that hold `level` of them, and the error.

    This is cross-conformal prediction, so the intervals do not rest on the factor model.
    """
    values, cells = link.forward(table), np.flatnonzero(~np.isnan(table))
    if (rank := math.ceil(level * (len(cells) + 1))) > len(cells):
        raise InputError(f"{len(cells)} known scores are too few to check a {level:.0%} interval")
    surprises, errors = np.full((2, *table.shape), np.nan)
    for fold in np.array_split(np.random.default_rng(seed).permutation(cells), _FOLDS):
        shown = values.copy()
        shown.flat[fold] = np.nan
        fit = fit_factors(shown, seed)
        surprises.flat[fold] = (abs(fit.centre - values) / fit.spread).flat[fold]
        errors.flat[fold] = abs(link.back(fit.centre) - table).flat[fold]
    median = float(np.nanmedian(errors[:, link.is_share])) if link.is_share.any() else None
    return float(np.sort(surprises.flat[cells])[rank - 1]), median
