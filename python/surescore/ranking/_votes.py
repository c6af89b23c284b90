"""Rankings from one score a benchmark: votes, and Swiss-system tournaments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import (
    Arrays,
    Draws,
    StudyOptions,
    batch_size,
    kernels,
    resample_means,
    spread,
)
from surescore._panel import Panel, sum_by, table_of_scores
from surescore.ranking._items import require_connected
from surescore.ranking._standings import Ratings, check_size
from surescore.resampling import Workers

VOTES = {"borda": "Borda count", "copeland": "Copeland score", "mean-win-rate": "mean win rate"}
_BATCH = 100  # Tournaments for each resample, and for each stream of the estimate.
_ELIMINATED = (0, 2)  # The least-squares slope over 0, 1 and 2 does not depend on the middle.
_SIMULATION = 1  # The sample whose streams pair the players; benchmarks' items come after it.
_DIGITS = 12


@dataclass(frozen=True)
class _Sampler:
    """Resamples items within benchmarks or, if some benchmark has none, whole benchmarks."""

    panels: Sequence[Panel]
    kept: Sequence[int]

    @property
    def has_items(self) -> bool:
        return all(panel.n_units > 1 for panel in self.panels)

    def units(self) -> tuple[str, int]:
        if not self.has_items:
            return "benchmark", len(self.panels)
        is_clustered = any(panel.cluster_starts is not None for panel in self.panels)
        return "cluster" if is_clustered else "item", sum(one.n_units for one in self.panels)

    def table(self, means: Sequence[Floats] | None = None) -> Floats:
        """Return ``[tables, benchmarks, models]``, in which higher is better."""
        means = means or [panel.means[None] for panel in self.panels]
        columns = [
            (panel.models, _rounded(panel.sign * values, panel))
            for panel, values in zip(self.panels, means, strict=True)
        ]
        return np.ascontiguousarray(table_of_scores(columns)[1][:, :, self.kept])

    def resample(self, draws: Draws) -> Iterator[tuple[Floats, Floats, Draws]]:
        """Yield tables, and how often each resample counts each benchmark."""
        size = len(self.panels)
        if not self.has_items:
            yield self.table(), kernels.resampled_weights(size, draws), draws
            return
        for part in draws.batches(16 * batch_size(size * len(self.kept))):
            means = [
                resample_means(panel, part._replace(sample=_SIMULATION + 1 + k))
                for k, panel in enumerate(self.panels)
            ]
            yield self.table(means), np.ones((part.size, size)), part


def votes(
    panels: Sequence[Panel],
    method: str,
    options: StudyOptions,
    workers: Workers | None,
    notes: Notes,
) -> Ratings:
    models, table = table_of_scores([(panel.models, panel.means) for panel in panels])
    sampler = _sampler(panels, range(len(models)), options, notes)
    require_connected(~np.isnan(table), models)
    if len(gaps := np.flatnonzero(np.isnan(table).any(axis=0))):
        effect = {
            "borda": "a gap earns no points, which ranks them lower",
            "copeland": "each pair is judged on the benchmarks that both have",
            "mean-win-rate": "each is averaged over its own benchmarks",
        }
        names = listed([models[index] for index in gaps])
        notes.add(f"{names} lack some benchmarks: {effect[method]}")
    kind, others = list(VOTES).index(method), len(models) - 1
    unit, n_units = sampler.units()
    return Ratings(
        models=models,
        estimate=kernels.count_votes(sampler.table(), np.ones((1, len(panels))))[0, kind],
        resampled=spread(workers, _votes, options.draws(), sampler)["values"][:, kind],
        scale=VOTES[method],
        unit=unit,
        n_units=n_units,
        bounds=(0, (others * len(panels), others, 1)[kind]),
    )


def swiss(
    panels: Sequence[Panel],
    n_tournaments: int,
    options: StudyOptions,
    workers: Workers | None,
    notes: Notes,
) -> Ratings:
    models, table = table_of_scores([(panel.models, panel.means) for panel in panels])
    has_gap = np.isnan(table).any(axis=0)
    if has_gap.any():
        names = listed([models[index] for index in np.flatnonzero(has_gap)])
        if np.count_nonzero(~has_gap) < 2:
            raise InputError(f"swiss needs models with every benchmark, and {names} lack some")
        notes.add(f"left out {names}: a tournament needs a score in every round")
    kept = np.flatnonzero(~has_gap).tolist()
    sampler = _sampler(panels, kept, options, notes)
    streams = Draws(options.seed, 0, 0, max(-(-n_tournaments // _BATCH), 2))
    batches = spread(workers, _simulate, streams, sampler.table())["values"]
    estimate = _shared_by_equals(batches.mean(axis=0), sampler.table()[0])
    resampled = spread(workers, _tournaments, options.draws(), sampler)["values"]
    slope, slopes = (np.diff(one, axis=-2)[..., 0, :] / 2 for one in (estimate, resampled))
    unit, n_units = sampler.units()
    return Ratings(
        models=[models[index] for index in kept],
        estimate=estimate[0],
        resampled=resampled[:, 0],
        scale="expected wins",
        unit=unit,
        n_units=n_units,
        bounds=(0, len(panels)),
        sensitivity=[options.interval(*one) for one in zip(slope, slopes.T, strict=True)],
        simulation_error=float(batches[:, 0].std(axis=0, ddof=1).max() / len(batches) ** 0.5),
    )


def _sampler(
    panels: Sequence[Panel], kept: Sequence[int], options: StudyOptions, notes: Notes
) -> _Sampler:
    sampler = _Sampler(panels, kept)
    unit, n_units = sampler.units()
    check_size(len(kept), n_units, unit, options)
    if not sampler.has_items:
        notes.add(
            "with only totals, the intervals show how the ranking depends on the choice of "
            "benchmarks. How it depends on their items needs per-item scores"
        )
    return sampler


def _rounded(means: Floats, panel: Panel) -> Floats:
    """Keep equal scores tied, in whatever order their items were added."""
    typical = np.median(np.abs(panel.means)) or 1.0
    return np.asarray(np.round(means / typical, _DIGITS))


def _shared_by_equals(points: Floats, table: Floats) -> Floats:
    """Models with the same score in every round can expect the same, whatever was simulated."""
    kind = np.unique(table, axis=1, return_inverse=True)[1].ravel()
    return np.array([(sum_by(kind, row) / np.bincount(kind))[kind] for row in points])


def _votes(sampler: _Sampler, draws: Draws) -> Arrays:
    parts = [kernels.count_votes(tables, repeats) for tables, repeats, _ in sampler.resample(draws)]
    return {"values": np.concatenate(parts)}


def _points(tables: Floats, repeats: Floats, draws: Draws) -> Floats:
    """Return ``[resamples, without and with elimination, models]``."""
    points = [kernels.swiss_points(tables, repeats, _BATCH, count, draws) for count in _ELIMINATED]
    return np.stack(points, axis=1)


def _simulate(table: Floats, draws: Draws) -> Arrays:
    repeats = np.ones((draws.size, table.shape[1]))
    return {"values": _points(table, repeats, draws._replace(sample=_SIMULATION))}


def _tournaments(sampler: _Sampler, draws: Draws) -> Arrays:
    observed = sampler.table()  # Stands in where a resample misses all of a model's items.
    parts = [
        _points(np.where(np.isnan(tables), observed, tables), repeats, part)
        for tables, repeats, part in sampler.resample(draws)
    ]
    return {"values": np.concatenate(parts)}
