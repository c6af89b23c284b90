"""What Bradley-Terry and Plackett-Luce share: the graph of wins, the fit and its resamples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import BattleCells, Contests, Start, StudyOptions, kernels, spread
from surescore.resampling import Workers

# Chatbot Arena's penalty for style control, 0.25 (|r|^2 + |g|^2), with r in powers of ten.
_STRENGTH_RIDGE, _COVARIATE_RIDGE = 0.5 / np.log(10) ** 2, 0.5
# Towards the estimate. It only keeps finite a model that one resample leaves unbeaten.
_RESAMPLE_RIDGE = 0.01
_FEW_GAMES = 10


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """`wins[a, b]` is how often a beat b. `strata` and `frequencies` say how slots are drawn."""

    models: Sequence[str]
    data: BattleCells | Contests
    wins: Floats
    strata: Integers
    frequencies: Integers | None = None
    n_covariates: int = 0


@dataclass(frozen=True)
class Strengths:
    """Log strengths, centred within each group, and then the covariates' coefficients."""

    estimate: Floats
    resampled: Floats
    group: Integers
    unbounded: Integers


def fit_strengths(
    outcomes: Outcomes, options: StudyOptions, workers: Workers | None, notes: Notes
) -> Strengths:
    size, extra = len(outcomes.models), outcomes.n_covariates
    group, is_loose, unbounded = _inspect(outcomes.wins, outcomes.models, notes)
    ridge = np.append(np.zeros(size), np.full(extra, _COVARIATE_RIDGE))
    ridge[:size][np.isin(group, group[is_loose]) | bool(extra)] = _STRENGTH_RIDGE
    counts = outcomes.frequencies
    weights = np.ones(outcomes.strata[-1]) if counts is None else counts.astype(float)
    zero = np.zeros(size + extra)
    guess = _inverse(_curvature(outcomes, zero, ridge + _RESAMPLE_RIDGE, group))
    estimate = kernels.fit(outcomes.data, Start(zero, zero, ridge, guess), weights)
    if np.isnan(estimate).any():
        raise InputError("the ratings do not converge: the results are too one-sided")

    centre = np.where(ridge > 0, 0, estimate)
    ridge = np.maximum(ridge, _RESAMPLE_RIDGE)
    curvature = _curvature(outcomes, estimate, ridge, group)
    start = Start(estimate, centre, ridge, _inverse(curvature))
    shared = (outcomes.data, start, outcomes.strata, counts)
    resampled = spread(workers, kernels.refit, options.draws(), *shared)["values"]
    # No resample of an unbeaten model has a loss, so its doubt comes from the curvature.
    loose = np.flatnonzero(is_loose)
    noise = np.random.default_rng(options.seed).normal(size=(len(resampled), len(loose)))
    resampled[:, loose] += noise / np.sqrt(np.diag(curvature)[loose])

    values = np.vstack([estimate, resampled])
    for number in range(group.max() + 1):
        members = np.flatnonzero(group == number)
        values[:, members] -= values[:, members].mean(axis=1, keepdims=True)
    return Strengths(values[0], values[1:], group, unbounded)


def _curvature(outcomes: Outcomes, point: Floats, ridge: Floats, group: Integers) -> Floats:
    """Roughly the Hessian. Shifting a whole group changes no odds, so that is made stiff."""
    size = len(group)
    chance = 1 / (1 + np.exp(point[:size] - point[:size, None]))
    links = (outcomes.wins + outcomes.wins.T) * chance * chance.T
    curvature = np.diag(ridge + np.append(links.sum(1), [links.sum() / 2] * outcomes.n_covariates))
    stiffness = (group == group[:, None]) / np.bincount(group)[group]
    curvature[:size, :size] += _RESAMPLE_RIDGE * stiffness - links
    return curvature


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), np.float64)


def _inspect(
    wins: Floats, models: Sequence[str], notes: Notes
) -> tuple[Integers, Integers, Integers]:
    """Each model's group, whether it has no finite rating, and which way its rating runs off."""

    def names(chosen: Integers) -> str:
        return listed([models[index] for index in np.flatnonzero(chosen).tolist()])

    n_groups, labels = connected_components(wins > 0, connection="weak")
    group = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    if n_groups > 1:
        notes.add(
            f"the models form {n_groups} disconnected groups that never met, which cannot be "
            "ranked together. Each has its own ranks and its own centre: "
            + listed([f"({names(group == number)})" for number in range(n_groups)])
        )
    n_cycles, cycle = connected_components(wins > 0, connection="strong")
    is_loose, unbounded = np.zeros(len(group), bool), np.zeros(len(group), np.int64)
    if n_cycles > n_groups:
        winner, loser = np.nonzero((wins > 0) & (cycle != cycle[:, None]))
        for number in np.unique(group[winner]):
            sizes = np.bincount(cycle[group == number])
            is_loose |= (group == number) & ((cycle != sizes.argmax()) | (sizes.max() == 1))
        has_won, has_lost = np.isin(cycle, cycle[winner]), np.isin(cycle, cycle[loser])
        unbounded = is_loose * (has_won.astype(np.int64) - has_lost)
        kinds = {"unbeaten by the rest": 1, "without a win over the rest": -1, "between those": 0}
        found = {text: is_loose & (unbounded == way) for text, way in kinds.items()}
        notes.add(
            "; ".join(f"{text}: {names(which)}" for text, which in found.items() if which.any())
            + ". No finite rating fits them, so a weak prior holds the ratings in"
        )
    if (is_rare := (wins + wins.T).sum(axis=1) < _FEW_GAMES).any():
        notes.add(f"under {_FEW_GAMES} comparisons, so rough intervals: {names(is_rare)}")
    return group, is_loose, unbounded
