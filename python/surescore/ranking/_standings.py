"""From resampled ratings to intervals for ratings and for ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted, listed, no_width
from surescore._inference import StudyOptions, check_result_size, percentiles
from surescore._small_samples import degrees_of_freedom, widening
from surescore.ranking._result import ItemParameters, RankedModel
from surescore.results import Estimate

MOST_MODELS = 2000
_FEW_UNITS = 20
_ROUNDING, _SINGLE = 1e-9, 1e-6
# Simulated ratings this close share a rank. It is at least three standard errors of a difference.
_SIMULATION_ERRORS = 6


@dataclass(frozen=True, kw_only=True)
class Ratings:
    """What a method finds. `resampled` is ``[resamples, models]``, and higher is better.

    Attributes:
        unit: What was resampled, in the singular.
        sizes: How many items or battles each unit has, if they are clusters.
        bounds: What no rating can pass.
        unbounded: 1 for a model that the data do not bound above, and -1 for one below.
    """

    models: Sequence[str]
    estimate: Floats
    resampled: Floats
    scale: str
    unit: str
    n_units: int
    sizes: Integers | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    group: Integers | None = None
    unbounded: Integers | None = None
    sensitivity: Sequence[Estimate | None] = ()
    covariates: dict[str, Estimate] = field(default_factory=dict)
    items: tuple[ItemParameters, ...] = ()
    simulation_error: float | None = None


def check_size(n_models: int, n_units: int, unit: str, options: StudyOptions) -> None:
    if not 2 <= n_models <= MOST_MODELS:
        raise InputError(f"a ranking needs from 2 to {MOST_MODELS:,} models, not {n_models:,}")
    if n_units < 2:
        raise InputError(f"intervals need at least two {unit}s to resample, and there is one")
    check_result_size(options.n_resamples, 4 * n_models)


def widening_for(alpha: float, n_units: int, sizes: Integers | None) -> float:
    """Uneven clusters count for fewer."""
    if sizes is None:
        return float(widening(alpha, n_units))
    shares = sizes / sizes.sum()
    return float(widening(alpha, 1 / (shares @ shares), degrees_of_freedom(shares[None])[0]))


def standings(found: Ratings, options: StudyOptions, notes: Notes) -> tuple[RankedModel, ...]:
    if found.n_units < _FEW_UNITS:
        notes.add(f"the intervals rest on {counted(found.n_units, found.unit)}, so are rough")
    estimate = found.estimate
    deviations = (found.resampled - estimate) * widening_for(
        options.alpha, found.n_units, found.sizes
    )
    if lost := np.count_nonzero(np.isnan(deviations).any(axis=1)):
        notes.add(f"some model has no rating in {counted(lost, 'resample')}")
    below, above = percentiles(deviations, options.confidence_level)
    if np.isinf(found.bounds).all():  # A fit to few units overshoots, and its resamples more so.
        below, above = np.minimum(below, -above), np.maximum(above, -below)
    low, high = np.clip(
        [estimate + np.minimum(below, 0), estimate + np.maximum(above, 0)], *found.bounds
    )
    if found.unbounded is not None:
        low[found.unbounded < 0], high[found.unbounded > 0] = -np.inf, np.inf
    if flat := np.flatnonzero(high - low <= _ROUNDING * np.abs(estimate).max()).tolist():
        notes.add(no_width(listed([found.models[m] for m in flat])))
    deviations = np.nan_to_num(deviations)
    noise = _SIMULATION_ERRORS * (found.simulation_error or 0)
    group = np.zeros(len(estimate), int) if found.group is None else found.group
    rows = []
    for number in range(group.max() + 1):
        members = np.flatnonzero(group == number)
        ranks = _ranks(estimate[members], deviations[:, members].T.copy(), noise, options)
        rows += [
            RankedModel(
                model=found.models[m],
                estimate=float(estimate[m]),
                low=float(low[m]),
                high=float(high[m]),
                rank=rank,
                rank_low=best,
                rank_high=worst,
                group=number + 1,
                sensitivity=found.sensitivity[m] if found.sensitivity else None,
            )
            for m, (rank, best, worst) in zip(members.tolist(), ranks, strict=True)
        ]
    return tuple(
        sorted(rows, key=lambda row: (row.group, row.rank, -round(row.estimate, 9), row.model))
    )


def _ranks(
    estimate: Floats, deviations: Floats, noise: float, options: StudyOptions
) -> Iterator[tuple[int, int, int]]:
    """Count the models that are clearly better and clearly worse, with all of one model's
    differences bounded at once (Mogstad, Romano, Shaikh and Wilhelm, 2024)."""
    tie = _ROUNDING * max(np.abs(estimate).max(), 1)
    products = deviations @ deviations.T / deviations.shape[1]
    squares = np.diag(products)
    unit = np.abs(deviations).max() + tie
    small = (deviations / unit).astype(np.float32)  # Which halves the time of the loop.
    shifts = np.empty_like(small)
    for own, moves, row, square in zip(estimate, small, products, squares, strict=True):
        errors = np.sqrt(np.maximum(squares + square - 2 * row, 0)) + tie + _SINGLE * unit
        np.abs(np.subtract(small, moves, out=shifts), out=shifts)
        shifts *= (unit / errors[:, None]).astype(np.float32)
        margin = np.quantile(shifts.max(axis=0), options.confidence_level) * errors + tie
        margin = np.maximum(margin, noise)
        lead = estimate - own
        yield (
            1 + int(np.count_nonzero(lead > max(tie, noise))),
            1 + int(np.count_nonzero(lead > margin)),
            len(estimate) - int(np.count_nonzero(lead < -margin)),
        )
