"""A comparison's answer, and its methods, in plain sentences."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import surescore
from surescore._base.notes import counted, listed
from surescore.comparison._result import BenchmarkComparison, PairDifference
from surescore.report._blocks import Interval, PValue, Signed
from surescore.report._numbers import format_cell, format_level

if TYPE_CHECKING:
    from surescore.comparison import Comparison

ADJUSTMENTS = {
    "holm": "Holm's method",
    "bh": "the Benjamini-Hochberg method",
    "max-t": "bootstrap max-T",
}


def verdict(
    opening: str,
    scores: Sequence[tuple[str, Interval]],
    pairs: Sequence[PairDifference],
    higher_is_better: bool,
    comparison: Comparison,
) -> str:
    """Say what the models, best first, and their differences come to."""
    alpha, (best, score) = 1 - comparison.confidence_level, scores[0]

    def spelt(value: Interval | Signed) -> str:
        text, level = format_cell(value), format_level(comparison.confidence_level)
        return f"{text.main}, {level} interval {text.interval}" if text.ends else text.main

    top = tied_for_best(scores)
    lead = f"{opening}, {top} {'has' if top == best else 'share'} the best score"
    if not pairs:
        return f"{f'{opening}, {best} scores' if len(scores) == 1 else f'{lead},'} {spelt(score)}."
    clear = [pair for pair in pairs if pair.p_adjusted <= alpha]
    wins = [pair for pair in clear if (pair.estimate > 0) == higher_is_better]
    if len(pairs) == 1:
        pair = pairs[0]
        claim = f"{pair.a} and {pair.b} cannot be told apart"
        if clear:
            claim = f"{pair.a} is {'better' if wins else 'worse'} than {pair.b}"
        p_value = f"p = {format_cell(PValue(pair.p_value))}".replace("= <", "< ")
        text = f"{opening}, {claim}: difference {spelt(Signed(pair))}, {p_value}."
        if pair.equivalence is not None:
            shown = "are" if pair.equivalence.is_equivalent else "are not shown to be"
            text += f" They {shown} equivalent within {_margin(comparison)}."
        return text
    n_beaten = sum(pair.a == best for pair in wins)
    share = "all" if n_beaten == len(scores) - 1 else n_beaten or "none"
    return (
        f"{lead}, and {f'{best} ' * (top != best)}is clearly better than "
        f"{share} of the other {len(scores) - 1} models."
    )


def _margin(comparison: Comparison) -> str:
    return "the margin" if isinstance(comparison.margin, Mapping) else f"{comparison.margin:g}"


def tied_for_best(scores: Sequence[tuple[str, Interval]]) -> str:
    """Name the first model, and any with the very same score."""
    best = scores[0][1].estimate
    names = [name for name, one in scores if math.isclose(one.estimate, best)] or [scores[0][0]]
    return " and ".join(names) if len(names) == 2 else listed(names)


def methods(comparison: Comparison) -> str:
    alike: dict[str, list[str]] = {}
    for one in comparison.benchmarks:
        alike.setdefault(_intervals_and_tests(one, comparison), []).append(one.benchmark)
    sentences = [
        f"On {', '.join(names)}, {text}" if len(alike) > 1 else text[0].upper() + text[1:]
        for text, names in alike.items()
    ]
    if any(one.tiers and len(one.models) > 2 for one in comparison.benchmarks):
        sentences.append("A model's possible ranks follow from the adjusted tests.")
    if any(one.direction_assumed and one.higher_is_better for one in comparison.benchmarks):
        sentences.append("Higher is assumed to be better.")
    for field, text in _DETAILS.items():
        if any(getattr(one, field) for one in comparison.benchmarks):
            sentences.append(text)
    if comparison.baseline is not None:
        sentences.append(
            "A model is worse where its loss is clear and is estimated to pass the margin, and no "
            "worse where the interval rules such a loss out. The tests allow for all models, "
            "benchmarks and means, so a model as good as the baseline is called worse with a "
            f"chance of at most {1 - comparison.confidence_level:.3g}."
        )
    elif comparison.margin is not None:
        sentences.append(
            f"Equivalence within {_margin(comparison)} is by two one-sided tests, each at "
            f"{1 - comparison.confidence_level:.3g}, unadjusted."
        )
    if overall := comparison.overall:
        sentences.append(
            f"The mean across {counted(len(overall.benchmarks), 'benchmark')} weights "
            f"{overall.average} equally. Its interval combines the benchmarks' own, which "
            f"are taken as fixed. Other summaries use {overall.n_resamples:,} resamples of each."
        )
    sentences.append(f"Computed with surescore {surescore.__version__}, seed {comparison.seed}.")
    return " ".join(sentences)


_DETAILS = {
    "attempts": "Figures for k attempts are unbiased estimates from all of an item's attempts.",
    "variance": "Variance is split by the method of moments.",
    "group_gaps": "Gaps between groups are adjusted within each model.",
    "groups": "Shrunk scores are empirical Bayes estimates.",
    "costs": "The chance of lying on the cost frontier is the share of bootstrap resamples of the "
    "items in which no other model is both better and cheaper. On the convex hull, no mix of two "
    "models is.",
}


def _intervals_and_tests(one: BenchmarkComparison, comparison: Comparison) -> str:
    clusters = f" in {counted(one.n_clusters, 'cluster')}" if one.n_clusters else ""
    items = (
        f" of {counted(one.n_items, 'item')}{clusters}" if len(comparison.benchmarks) < 2 else ""
    )
    items = items if one.n_items else ""
    text = (
        f"scores{items} have {format_level(comparison.confidence_level)} intervals ({one.method})."
    )
    if one.pairs:
        resamples = f"; {one.n_resamples:,} resamples" if one.n_resamples > 999 else ""
        text += (
            f" Differences have intervals at the same level ({one.pair_method}) and two-sided "
            f"p-values ({one.test}{resamples})"
        )
        if len(one.pairs) > 1 and one.adjustment:
            text += f", adjusted over a benchmark's pairs by {ADJUSTMENTS[one.adjustment]}"
        text += "."
    return text
