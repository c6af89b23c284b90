"""How much more data a baseline needs to reach another recipe's loss."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._base.checks import Rng
from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._base.records import Record
from surescore._inference import StudyOptions, check_result_size
from surescore.results import Estimate, Study
from surescore.scaling._catalogue import power_law
from surescore.scaling._engine import FittedLaw
from surescore.scaling._fit import RESAMPLES, fit
from surescore.scaling._layout import lay_out_efficiency
from surescore.scaling._result import Fit
from surescore.scaling._table import RunTable

_FAR = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Speedup(Record):
    """How many times this run's tokens the baseline needs to reach its loss.

    Attributes
    ----------
    recipe, params, tokens
        The run.
    speedup
        The baseline's tokens over the run's own.

    Examples
    --------
    >>> found = surescore.scaling.efficiency("recipes.csv", baseline="adamw", n_resamples=200)
    >>> round(found.speedups[0].speedup.estimate, 1)
    1.5
    """

    recipe: str
    params: float | None
    tokens: float
    speedup: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Overtaking(Record):
    """The setting at which `recipe` is first seen ahead of another.

    Attributes
    ----------
    recipe, overtakes
        The recipe that moves ahead, and the one that it passes.
    params, tokens
        The setting.

    Examples
    --------
    >>> found = surescore.scaling.efficiency("recipes.csv", baseline="adamw", n_resamples=200)
    >>> [(one.recipe, one.overtakes) for one in found.flips]
    []
    """

    recipe: str
    overtakes: str
    params: float | None
    tokens: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Efficiency(Study):
    """How many times fewer tokens each recipe needs than a baseline. These are not times.

    Attributes
    ----------
    baseline
        The recipe that the others are measured against.
    speedups
        One for each run of a rival.
    trends
        For each rival, the factor by which its speed-up changes with ten times the params.
    flips
        Pairs of recipes whose observed order changes between neighbouring settings.
    method, confidence_level, n_resamples, seed
        How the intervals were made.
    n_items
        How many runs there are.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> found = surescore.scaling.efficiency("recipes.csv", baseline="adamw", n_resamples=200)
    >>> found.speedups[0].recipe
    'muon'
    """

    _lay_out = lay_out_efficiency

    baseline: str
    speedups: tuple[Speedup, ...]
    trends: Mapping[str, Estimate]
    flips: tuple[Overtaking, ...]
    method: str
    confidence_level: float
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return self.report().to_text()


def efficiency(
    table: Any,
    *,
    baseline: str,
    limits: Mapping[str, Fit] | None = None,
    n_resamples: int = 4000,
    rng: Rng = 0,
    confidence_level: float = 0.95,
) -> Efficiency:
    """Find the data efficiency of recipes, or the speed-up of optimisers, at equal loss.

    At each size, the baseline's power law in tokens is inverted at each rival's loss (arXiv
    2509.14786, 2509.02046).

    Parameters
    ----------
    table
        The columns ``recipe``, ``tokens`` and ``loss``, and optionally ``params`` and ``run``.
    baseline
        The recipe that the others are compared with.
    limits
        For a recipe whose loss is a fitted asymptote, the result of `limits` or of a power law's
        `fit`. Its ``E`` and the uncertainty in it replace the loss in the recipe's one row, which
        may be left blank.
    n_resamples
        The number of resamples.
    rng
        The seed of all resampling.
    confidence_level
        The level of each interval.

    Returns
    -------
    Efficiency
        A speed-up for each row of a rival.

    Examples
    --------
    >>> runs = {"recipe": ["adamw"] * 5 + ["muon"], "tokens": [1, 2, 4, 8, 16, 2]}
    >>> runs["loss"] = [4.0, 3.707, 3.5, 3.354, 3.25, 3.5]
    >>> found = surescore.scaling.efficiency(runs, baseline="adamw")
    >>> round(found.speedups[0].speedup.estimate, 2)
    2.0
    """
    options, notes = StudyOptions.checked(confidence_level, n_resamples, rng, RESAMPLES), Notes()
    source, n_resamples = RunTable.of(table, "recipe", "tokens", "loss"), options.n_resamples
    check_result_size(n_resamples, 4 * source.n_rows)
    recipes = np.array([str(name) for name in source.labels("recipe")], object)
    loss, asymptotes = source.numbers("loss", gaps=True).copy(), {}
    for name, fitted in (limits or {}).items():
        if name == str(baseline) or np.count_nonzero(recipes == name) != 1:
            raise InputError(f"a limit needs a rival recipe with one row, which {name!r} is not")
        asymptotes[name] = _asymptotes(fitted, n_resamples, notes.about(f"The limit of {name}"))
        loss[recipes == name] = asymptotes[name][0]
    if lost := np.count_nonzero(is_lost := np.isnan(loss)):
        notes.add(f"Rows with no loss, which were left out: {lost:,}.")
        source, recipes, loss = source.take(~is_lost), recipes[~is_lost], loss[~is_lost]
    tokens = source.numbers("tokens")
    sizes = source.numbers("params") if "params" in source else np.zeros(source.n_rows)
    is_base = recipes == str(baseline)
    if is_base.all() or not is_base.any():
        raise InputError(
            f"recipe must hold {baseline!r} and another, but has {sorted(set(recipes))[:30]}"
        )
    rivals, models, far = np.flatnonzero(~is_base), [], 0
    draws = np.empty((n_resamples + 1, source.n_rows))
    generator = np.random.default_rng(options.seed)
    for size in np.unique(sizes[rivals]):
        own, here = is_base & (sizes == size), rivals[sizes[rivals] == size]
        where = f" at params {size:g}" if size else ""
        if not own.any():
            raise InputError(f"the baseline has no run{where}")
        with notes.about(f"the baseline{where}").naming_errors():
            law = fit(
                power_law("tokens", "loss"),
                source.take(own),
                n_resamples=n_resamples,
                rng=generator,
                confidence_level=confidence_level,
                holdout=0,
            )
        notes.about(f"The baseline{where}").add(*law.warnings)
        model = law._model
        noise = model.noise * generator.standard_t(model.freedom, (n_resamples + 1, len(here)))
        noise[0] = 0
        with np.errstate(over="ignore"):
            losses = loss[here] * np.exp(noise)
        for name in asymptotes.keys() & set(recipes[here]):
            losses[:, recipes[here] == name] = asymptotes[name][:, None]
        draws[:, here] = _speedups(model, tokens[here], losses)
        models.append(model)
        needed, most = draws[0, here] * tokens[here], tokens[own].max()
        far += int(np.sum(np.isfinite(needed) & (needed > _FAR * most)))
    if far:
        notes.add(
            f"Speed-ups that extrapolate the baseline past {_FAR} times its longest run: {far:,}."
        )
    if beyond := np.count_nonzero(np.isinf(draws[0, rivals])):
        notes.add(
            f"Runs below the baseline's asymptote, which no amount of data matches: {beyond:,}."
        )

    intervals = min(models, key=lambda model: model.tail).intervals
    trends = {}
    for name in sorted(set(recipes[rivals])):
        rows = np.flatnonzero(recipes == name)
        if np.ptp(sizes[rows]) and np.isfinite(draws[0, rows]).all():
            centred = np.log10(sizes[rows]) - np.log10(sizes[rows]).mean()
            with np.errstate(all="ignore"):
                factors = np.exp(np.log(draws[:, rows]) @ centred / (centred @ centred))
            (trends[name],) = intervals(lambda factors=factors, **_: factors[:, None])
    return Efficiency(
        baseline=str(baseline),
        speedups=tuple(
            Speedup(
                recipe=recipes[row],
                params=float(sizes[row]) or None,
                tokens=float(tokens[row]),
                speedup=value,
            )
            for row, value in zip(rivals, intervals(lambda **_: draws[:, rivals]), strict=True)
        ),
        trends=trends,
        flips=_flips(recipes, sizes, tokens, loss, models, options.alpha),
        method="The baseline's power law, inverted at each rival's loss. A rival's runs are taken "
        "to be as noisy as the baseline's."
        + " A limit has its own fit's uncertainty."
        * bool(limits),
        confidence_level=options.confidence_level,
        n_items=source.n_rows,
        n_resamples=n_resamples,
        seed=options.seed,
        warnings=notes.warnings(),
    )


def _asymptotes(fitted: Fit, count: int, notes: Notes) -> Floats:
    """Return a fit's asymptote, and then `count` draws of it."""
    if not isinstance(fitted, Fit) or "E" not in fitted.parameters:
        raise InputError("a limit must be the Fit of a law with an asymptote E")
    notes.add(*fitted.warnings)
    draws = fitted._model.values()["E"][:, 0]
    return np.append(draws[0], np.resize(draws[1:], count))


def _speedups(model: FittedLaw, tokens: Floats, losses: Floats) -> Floats:
    law = model.values()
    with np.errstate(all="ignore"):
        excess = np.maximum(losses - law["E"], 0)
        return np.asarray((law["A"] / excess) ** (1 / law["alpha"]) / tokens)


def _flips(
    recipes: Any, sizes: Floats, tokens: Floats, loss: Floats, models: list[FittedLaw], alpha: float
) -> tuple[Overtaking, ...]:
    """Only gaps that are clear, against the scatter of the baseline about its law, have a sign."""
    freedom = sum(model.freedom for model in models)
    noise = np.sqrt(sum(model.noise**2 * model.freedom for model in models) / freedom)
    losses: dict[str, dict[tuple[float, float], list[float]]] = {}
    for name, size, count, value in zip(
        recipes, sizes.tolist(), tokens.tolist(), np.log(loss), strict=True
    ):
        losses.setdefault(name, {}).setdefault((size, count), []).append(value)
    flips, n_pairs = [], math.comb(len(losses), 2)
    for a, b in itertools.combinations(sorted(losses), 2):
        gaps = {
            at: np.mean(losses[a][at]) - np.mean(losses[b][at])
            for at in losses[a].keys() & losses[b].keys()
        }
        least = -noise * special.stdtrit(freedom, alpha / max(len(gaps) * n_pairs, 2))
        errors = {at: (1 / len(losses[a][at]) + 1 / len(losses[b][at])) ** 0.5 for at in gaps}
        settings = sorted(at for at, gap in gaps.items() if abs(gap) > least * errors[at])
        by_size = [list(group) for _, group in itertools.groupby(settings, lambda at: at[0])]
        turns = {y for row in by_size for x, y in itertools.pairwise(row) if gaps[x] * gaps[y] < 0}
        # Across sizes, the shortest runs are neighbours, then the next; the first flip is enough.
        for rows in itertools.pairwise(by_size):
            turns.update([y for x, y in zip(*rows, strict=False) if gaps[x] * gaps[y] < 0][:1])
        for at in sorted(turns):
            leader, other = (a, b) if gaps[at] < 0 else (b, a)
            flips.append(
                Overtaking(recipe=leader, overtakes=other, params=at[0] or None, tokens=at[1])
            )
    return tuple(flips)
