"""Bradley-Terry ratings from battles."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted, listed
from surescore._inference import BattleCells, StudyOptions
from surescore._panel import encode, has_values, judged_battles, numbers, sum_by
from surescore.ranking._standings import Ratings, check_size, widening_for
from surescore.ranking._strengths import Outcomes, fit_strengths
from surescore.resampling import Workers
from surescore.results import Battles

_POINTS, _CENTRE = 400 / np.log(10), 1000
_BATTLES_PER_BINOMIAL = 10  # Past this, one draw for each kind of battle is the quicker.


def bradley_terry(
    battles: Battles,
    covariates: Sequence[str],
    cluster_by: str | None,
    options: StudyOptions,
    workers: Workers | None,
    notes: Notes,
) -> Ratings:
    table = judged_battles(battles.to_arrow(), notes)
    sides = [table["model_a"], table["model_b"]]
    labels = pa.concat_arrays([side.unique() for side in sides]).unique().sort()
    models, size = labels.to_pylist(), len(labels)
    if gone := sorted(set(battles.models) - set(models)) if len(table) < len(battles) else []:
        notes.add(f"left out {listed(gone)}: no judged battle")
    a, b = (pc.index_in(side, labels).to_numpy().astype(np.int64) for side in sides)
    outcome = table["outcome"].to_numpy()
    cluster = _clusters(table, cluster_by, notes)
    unit = "battle" if cluster is None else "prompt" if cluster_by == "item" else "cluster"
    n_units = len(table) if cluster is None else int(cluster.max()) + 1
    check_size(size, n_units, unit, options)

    features = {name: _covariate(table, name) for name in covariates}
    if constant := [name for name, values in features.items() if np.ptp(values) == 0]:
        notes.add(f"left out the covariate {listed(constant)}: it never varies")
    varied = {name: (z - z.mean()) / z.std() for name, z in features.items() if np.ptp(z) > 0}
    data, frequencies = _cells(a, b, outcome, list(varied.values()), cluster, size)
    wins = sum_by(a * size + b, outcome, size**2) + sum_by(b * size + a, 1 - outcome, size**2)
    outcomes = Outcomes(
        models=models,
        data=data,
        wins=wins.reshape(size, size),
        strata=np.array([0, n_units]),
        frequencies=frequencies,
        n_covariates=len(varied),
    )
    found = fit_strengths(outcomes, options, workers, notes)
    estimate, resampled = _POINTS * found.estimate, _POINTS * found.resampled
    sizes = None if cluster is None else np.bincount(cluster)
    widened = estimate + (resampled - estimate) * widening_for(options.alpha, n_units, sizes)
    effects = (options.interval(estimate[k], widened[:, k]) for k in range(size, len(estimate)))
    return Ratings(
        models=models,
        estimate=_CENTRE + estimate[:size],
        resampled=_CENTRE + resampled[:, :size],
        scale="rating",
        unit=unit,
        n_units=n_units,
        sizes=sizes,
        group=found.group,
        unbounded=found.unbounded,
        covariates={name: one for name, one in zip(varied, effects, strict=True) if one},
    )


def _clusters(table: pa.Table, name: str | None, notes: Notes) -> Integers | None:
    if name is None or (name == "item" and not has_values(table, name)):
        return None
    if not has_values(table, name):
        raise InputError(f"there is no column {name!r}; found {listed(table.column_names)}")
    cluster, labels = encode(table, name)
    if len(loose := np.flatnonzero(cluster < 0)):
        notes.add(f"no {name} on {counted(len(loose), 'battle')}; each is its own cluster")
        cluster[loose] = len(labels) + np.arange(len(loose))
    if name == "item":  # Two benchmarks may use the same ids.
        cluster += (encode(table, "benchmark")[0] + 1) * (cluster.max() + 1)
    cluster = np.unique(cluster, return_inverse=True)[1]
    if not cluster.any():
        notes.add(f"every battle has the same {name}, so battles were resampled singly")
        return None
    return cluster


def _covariate(table: pa.Table, name: str) -> Floats:
    """A column as it stands, or the relative difference of `name`_a and `name`_b."""

    def finite(header: str) -> Floats:
        values = numbers(table, header)
        if count := np.count_nonzero(~np.isfinite(values)):
            raise InputError(f"{header} is missing or infinite in {counted(count, 'battle')}")
        return values

    if name in table.column_names:
        return finite(name)
    if not {f"{name}_a", f"{name}_b"} <= set(table.column_names):
        raise InputError(
            f"the covariate {name!r} needs a column of that name, or {name}_a and {name}_b; "
            f"found {', '.join(table.column_names)}"
        )
    a, b = finite(f"{name}_a"), finite(f"{name}_b")
    if min(a.min(), b.min()) < 0:
        raise InputError(f"{name}_a and {name}_b are counts, so cannot be negative")
    return (a - b) / (a + b + 1)


def _cells(
    a: Integers,
    b: Integers,
    outcome: Floats,
    features: list[Floats],
    cluster: Integers | None,
    size: int,
) -> tuple[BattleCells, Integers | None]:
    """Sort the battles, so that row order never matters, and merge those that are alike."""
    is_swapped = a > b
    pair = np.minimum(a, b) * size + np.maximum(a, b)
    outcome = np.where(is_swapped, 1 - outcome, outcome)
    features = [np.where(is_swapped, -values, values) for values in features]
    order = np.lexsort((outcome, *features, pair))
    keys = np.column_stack([pair, *features])[order]
    outcome = outcome[order]
    opens = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    cell, frequencies = np.cumsum(opens) - 1, None
    kinds = np.flatnonzero(opens | np.append(True, outcome[1:] != outcome[:-1]))
    if cluster is None and len(kinds) * _BATTLES_PER_BINOMIAL < len(cell):
        frequencies = np.diff(kinds, append=len(cell))
        cell, outcome = cell[kinds], outcome[kinds]
    slot = np.arange(len(cell)) if cluster is None else cluster[order]
    first, second = np.divmod(pair[order][opens], size)
    return BattleCells(cell, slot, outcome, first, second, keys[opens, 1:].copy()), frequencies
