"""Rankings from one score a benchmark: votes, and Swiss-system tournaments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surescore._arrays import Floats
from surescore._errors import InputError
from surescore.comparison._shared import listed, sum_by
from surescore.ranking._boards import Board, table_of_scores
from surescore.ranking._items import require_connected
from surescore.ranking._settings import Settings
from surescore.ranking._standings import Ratings, check_size
from surescore.resampling import Workers
from surescore.resampling._shared import Arrays, Draws, batch_size, kernels, spread

VOTES = {"borda": "Borda count", "copeland": "Copeland score", "mean-win-rate": "mean win rate"}
_BATCH = 100  # Tournaments for each resample, and for each stream of the estimate.
_ELIMINATED = (0, 2)  # The least-squares slope over 0, 1 and 2 does not depend on the middle.
_SIMULATION = 1  # The sample whose streams pair the players; benchmarks' items come after it.
_DIGITS = 12


@dataclass(frozen=True)
class _Sampler:
    """Resamples items within benchmarks or, if some benchmark has none, whole benchmarks."""

    boards: Sequence[Board]
    kept: Sequence[int]

    @property
    def has_items(self) -> bool:
        return all(board.n_units > 1 for board in self.boards)

    def units(self) -> tuple[str, int]:
        if not self.has_items:
            return "benchmark", len(self.boards)
        is_clustered = any(board.starts is not None for board in self.boards)
        return "cluster" if is_clustered else "item", sum(one.n_units for one in self.boards)

    def table(self, means: Sequence[Floats] | None = None) -> Floats:
        """Return ``[tables, benchmarks, models]``, in which higher is better."""
        means = means or [board.means[None] for board in self.boards]
        columns = [
            (board.models, _rounded(board.sign * values, board))
            for board, values in zip(self.boards, means, strict=True)
        ]
        return np.ascontiguousarray(table_of_scores(columns)[1][:, :, self.kept])

    def resample(self, draws: Draws) -> Iterator[tuple[Floats, Floats, Draws]]:
        """Yield tables, and how often each resample counts each benchmark."""
        size = len(self.boards)
        if not self.has_items:
            yield self.table(), kernels.resampled_weights(size, draws), draws
            return
        for part in draws.batches(16 * batch_size(size * len(self.kept))):
            means = [
                board.means_from(
                    kernels.resampled_sums(board.terms(), part._replace(sample=_SIMULATION + 1 + k))
                )
                for k, board in enumerate(self.boards)
            ]
            yield self.table(means), np.ones((part.size, size)), part


def votes(
    boards: Sequence[Board],
    method: str,
    settings: Settings,
    workers: Workers | None,
    warnings: list[str],
) -> Ratings:
    models, table = table_of_scores([(board.models, board.means) for board in boards])
    sampler = _sampler(boards, range(len(models)), settings, warnings)
    require_connected(~np.isnan(table), models)
    if len(gaps := np.flatnonzero(np.isnan(table).any(axis=0))):
        effect = {
            "borda": "a gap earns no points, which ranks them lower",
            "copeland": "each pair is judged on the benchmarks that both have",
            "mean-win-rate": "each is averaged over its own benchmarks",
        }
        names = listed([models[index] for index in gaps])
        warnings.append(f"{names} lack some benchmarks: {effect[method]}")
    kind, others = list(VOTES).index(method), len(models) - 1
    unit, n_units = sampler.units()
    return Ratings(
        models=models,
        estimate=kernels.count_votes(sampler.table(), np.ones((1, len(boards))))[0, kind],
        resampled=spread(workers, _votes, settings.draws(), sampler)["values"][:, kind],
        scale=VOTES[method],
        unit=unit,
        n_units=n_units,
        bounds=(0, (others * len(boards), others, 1)[kind]),
    )


def swiss(
    boards: Sequence[Board],
    n_tournaments: int,
    settings: Settings,
    workers: Workers | None,
    warnings: list[str],
) -> Ratings:
    models, table = table_of_scores([(board.models, board.means) for board in boards])
    has_gap = np.isnan(table).any(axis=0)
    if has_gap.any():
        names = listed([models[index] for index in np.flatnonzero(has_gap)])
        if np.count_nonzero(~has_gap) < 2:
            raise InputError(f"swiss needs models with every benchmark, and {names} lack some")
        warnings.append(f"left out {names}: a tournament needs a score in every round")
    kept = np.flatnonzero(~has_gap).tolist()
    sampler = _sampler(boards, kept, settings, warnings)
    streams = Draws(settings.seed, 0, 0, max(-(-n_tournaments // _BATCH), 2))
    batches = spread(workers, _simulate, streams, sampler.table())["values"]
    estimate = _shared_by_equals(batches.mean(axis=0), sampler.table()[0])
    resampled = spread(workers, _tournaments, settings.draws(), sampler)["values"]
    slope, slopes = (np.diff(one, axis=-2)[..., 0, :] / 2 for one in (estimate, resampled))
    unit, n_units = sampler.units()
    return Ratings(
        models=[models[index] for index in kept],
        estimate=estimate[0],
        resampled=resampled[:, 0],
        scale="expected wins",
        unit=unit,
        n_units=n_units,
        bounds=(0, len(boards)),
        sensitivity=[settings.interval(*one) for one in zip(slope, slopes.T, strict=True)],
        simulation_error=float(batches[:, 0].std(axis=0, ddof=1).max() / len(batches) ** 0.5),
    )


def _sampler(
    boards: Sequence[Board], kept: Sequence[int], settings: Settings, warnings: list[str]
) -> _Sampler:
    sampler = _Sampler(boards, kept)
    unit, n_units = sampler.units()
    check_size(len(kept), n_units, unit, settings)
    if not sampler.has_items:
        warnings.append(
            "with only totals, the intervals show how the ranking depends on the choice of "
            "benchmarks. How it depends on their items needs per-item scores"
        )
    return sampler


def _rounded(means: Floats, board: Board) -> Floats:
    """Keep equal scores tied, in whatever order their items were added."""
    typical = np.median(np.abs(board.means)) or 1.0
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
