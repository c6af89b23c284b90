"""The `rank` function."""

from collections.abc import Sequence

from surescore._checks import Rng, choice, whole_number
from surescore._errors import InputError
from surescore.comparison._shared import listed
from surescore.ranking._boards import Board, boards_of
from surescore.ranking._bradley_terry import bradley_terry
from surescore.ranking._irt import irt
from surescore.ranking._plackett_luce import plackett_luce
from surescore.ranking._result import Ranking
from surescore.ranking._settings import Settings
from surescore.ranking._standings import standings
from surescore.ranking._tables import VOTES, swiss, votes
from surescore.resampling import Workers
from surescore.resampling._shared import check_workers
from surescore.results import Battles, Results

METHODS = ("bradley-terry", "plackett-luce", *VOTES, "swiss", "irt")
_MOST_TOURNAMENTS = 10**7


def rank(
    results: Results | Battles,
    *,
    method: str | None = None,
    metric: str | None = None,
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

    Args:
        results: Scores or battles, from `read`.
        method: ``"bradley-terry"`` for battles. For scores, ``"plackett-luce"`` (the default for
            one benchmark), ``"mean-win-rate"`` (for several), ``"borda"``, ``"copeland"``,
            ``"swiss"`` or ``"irt"``.
        metric: By default, each benchmark's first.
        benchmarks: Use only these, in this order, which is that of a Swiss system's rounds.
        leaderboard: Whether each item is really a benchmark's total. By default it is guessed.
        covariates: What to control for in battles: a column, or the ``NAME`` of a pair of counts
            ``NAME_a`` and ``NAME_b``, such as lengths.
        cluster_by: The column whose battles are resampled together; None draws them singly.
        n_tournaments: How many a Swiss system simulates, rounded up to hundreds.
        workers: A `RayCluster` to spread the resamples over. The result is the same.
    """
    settings = Settings.checked(n_resamples, confidence_level, rng)
    check_workers(workers)
    n_tournaments = whole_number("n_tournaments", n_tournaments, low=1, high=_MOST_TOURNAMENTS)
    if method is not None:
        method = choice("method", str(method).replace("_", "-"), METHODS, any_case=True)
    warnings: list[str] = []
    if isinstance(results, Battles):
        if method not in (None, "bradley-terry"):
            raise InputError(f"{method} needs scores; battles are ranked by bradley-terry")
        if metric or benchmarks or leaderboard:
            raise InputError("metric, benchmarks and leaderboard do not apply to battles")
        method = "bradley-terry"
        found = bradley_terry(results, _names(covariates), cluster_by, settings, workers, warnings)
    else:
        if method == "bradley-terry":
            raise InputError("bradley-terry needs battles; its form for scores is plackett-luce")
        if covariates or cluster_by != "item":
            raise InputError("covariates and cluster_by apply only to battles")
        boards = _chosen(boards_of(results, metric, leaderboard, warnings), benchmarks)
        method = method or ("mean-win-rate" if len(boards) > 1 else "plackett-luce")
        if method == "swiss":
            found = swiss(boards, n_tournaments, settings, workers, warnings)
        elif method in VOTES:
            found = votes(boards, method, settings, workers, warnings)
        else:
            found = (irt if method == "irt" else plackett_luce)(boards, settings, workers, warnings)
    return Ranking(
        method=method,
        scale=found.scale,
        models=standings(found, settings, warnings),
        covariates=found.covariates,
        items=found.items,
        simulation_error=found.simulation_error,
        resampled=f"{found.unit}s",
        n_items=found.n_units,
        n_resamples=settings.n_resamples,
        confidence_level=settings.confidence_level,
        seed=settings.seed,
        warnings=tuple(warnings),
    )


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _chosen(boards: list[Board], names: Sequence[str] | None) -> list[Board]:
    if not names:
        return boards
    named = {board.name: board for board in boards}
    if unknown := [name for name in _names(names) if name not in named]:
        raise InputError(f"there is no benchmark {listed(unknown)}; found {listed(list(named))}")
    return [named[name] for name in _names(names)]
