"""The `rank` function."""

from collections.abc import Iterable, Sequence

from surescore._base.checks import Bounds, Rng, choice, whole_number
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import StudyOptions, check_workers
from surescore._panel import Benchmark, Panel, benchmarks_of, counted_twice, formats_of, pivot
from surescore.ranking._bradley_terry import bradley_terry
from surescore.ranking._irt import irt
from surescore.ranking._plackett_luce import plackett_luce
from surescore.ranking._result import Ranking
from surescore.ranking._standings import standings
from surescore.ranking._votes import VOTES, swiss, votes
from surescore.resampling import Workers
from surescore.results import Battles, Results

METHODS = ("bradley-terry", "plackett-luce", *VOTES, "swiss", "irt")
_MOST_TOURNAMENTS = 10**7


def rank(
    results: Results | Battles,
    *,
    method: str | None = None,
    metric: str | None = None,
    bounds: Bounds | None = None,
    benchmarks: Sequence[str] | None = None,
    leaderboard: bool | None = None,
    covariates: Sequence[str] = (),
    cluster_by: str | None = "item",
    n_tournaments: int = 100_000,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    rng: Rng = 0,
    workers: Workers | None = None,
) -> Ranking:
    """Rank models, with an interval for each rating and each rank.

    Parameters
    ----------
    results
        Scores or battles, from `read`.
    method
        ``"bradley-terry"`` for battles. For scores, ``"plackett-luce"`` (the default),
        ``"mean-win-rate"`` (the default for several benchmarks that every model ran), ``"borda"``,
        ``"copeland"``, ``"swiss"`` or ``"irt"``.
    metric
        The metric to rank on. By default, each benchmark's first.
    bounds
        The least and the greatest score that an item can get, as in `compare`.
    benchmarks
        Use only these, in this order, which is that of a Swiss system's rounds.
    leaderboard
        Whether each item is really a benchmark's total. By default it is guessed.
    covariates
        What to control for in battles: a column, or the ``NAME`` of a pair of counts ``NAME_a``
        and ``NAME_b``, such as lengths.
    cluster_by
        The column whose battles are resampled together. None draws them singly.
    n_tournaments
        How many tournaments a Swiss system simulates, rounded up to hundreds.
    n_resamples
        The number of resamples.
    confidence_level
        The level of each interval.
    rng
        The seed of all resampling.
    workers
        A `RayCluster` to spread the resamples over. The result is the same.

    Returns
    -------
    Ranking
        The models, best first.

    Examples
    --------
    >>> battles = {"model_a": ["x"] * 40, "model_b": ["y"] * 40}
    >>> battles["winner"] = ["model_a"] * 30 + ["model_b"] * 10
    >>> ranking = surescore.rank(surescore.Battles(battles))
    >>> [(row.model, round(row.estimate)) for row in ranking.models]
    [('x', 1095), ('y', 905)]
    """
    options = StudyOptions.checked(confidence_level, n_resamples, rng)
    check_workers(workers)
    n_tournaments = whole_number("n_tournaments", n_tournaments, low=1, high=_MOST_TOURNAMENTS)
    if method is not None:
        method = choice("method", str(method).replace("_", "-"), METHODS, any_case=True)
    notes = Notes()
    if isinstance(results, Battles):
        if method not in (None, "bradley-terry"):
            raise InputError(f"{method} needs scores; battles are ranked by bradley-terry")
        if metric or bounds or benchmarks or leaderboard:
            raise InputError("metric, bounds, benchmarks and leaderboard do not apply to battles")
        method = "bradley-terry"
        found = bradley_terry(results, _names(covariates), cluster_by, options, workers, notes)
    else:
        if method == "bradley-terry":
            raise InputError("bradley-terry needs battles; its form for scores is plackett-luce")
        if covariates or cluster_by != "item":
            raise InputError("covariates and cluster_by apply only to battles")
        given = benchmarks_of(results, metric, notes, bounds=bounds, leaderboard=leaderboard)
        panels = _chosen(_panels(given), benchmarks)
        panels = panels if benchmarks else _each_item_once(panels, results, metric, notes)
        # A win rate depends on the rivals, so it is fair only if all models ran every benchmark.
        is_complete = len({frozenset(panel.models) for panel in panels}) == 1
        method = method or ("mean-win-rate" if len(panels) > 1 and is_complete else "plackett-luce")
        if method == "swiss":
            found = swiss(panels, n_tournaments, options, workers, notes)
        elif method in VOTES:
            found = votes(panels, method, options, workers, notes)
        else:
            found = (irt if method == "irt" else plackett_luce)(panels, options, workers, notes)
    return Ranking(
        method=method,
        scale=found.scale,
        models=standings(found, options, notes),
        covariates=found.covariates,
        items=found.items,
        simulation_error=found.simulation_error,
        resampled=f"{found.unit}s",
        n_items=found.n_units,
        n_resamples=options.n_resamples,
        confidence_level=options.confidence_level,
        seed=options.seed,
        formats=formats_of(results),
        warnings=notes.warnings(),
    )


def _panels(benchmarks: Iterable[Benchmark]) -> list[Panel]:
    panels = []
    for benchmark in benchmarks:
        with benchmark.notes.naming_errors():
            if panel := pivot(benchmark):
                panels.append(panel.without_rows())
    if not panels:
        raise InputError("there are no scores to rank")
    return panels


def _each_item_once(
    panels: list[Panel], results: Results, metric: str | None, notes: Notes
) -> list[Panel]:
    """A group stands for its tasks, unless that leaves a single total to rank by."""
    for keeps_groups in (True, False):
        repeated = counted_twice(results, metric, keeps_groups=keeps_groups)
        kept = [panel for panel in panels if panel.benchmark not in repeated]
        if len(kept) > 1 or any(panel.has_items for panel in kept):
            break
    if repeated:
        notes.add(f"left out {listed(sorted(repeated))}, to count each item once")
    return kept or panels


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _chosen(panels: list[Panel], names: Sequence[str] | None) -> list[Panel]:
    if not names:
        return panels
    named = {panel.benchmark: panel for panel in panels}
    if unknown := [name for name in _names(names) if name not in named]:
        raise InputError(f"there is no benchmark {listed(unknown)}; found {listed(list(named))}")
    return [named[name] for name in _names(names)]
