"""The layout of a benchmark's flips, attempts, groups, costs and variants."""

from collections.abc import Iterator

import numpy as np

from surescore._base.notes import counted, listed
from surescore.comparison._breakdowns import Cost
from surescore.comparison._result import BenchmarkComparison
from surescore.report._blocks import (
    Axis,
    Block,
    Curve,
    Figure,
    Point,
    PValue,
    SideBySide,
    Signed,
    Table,
    table_of,
)

BRIEF = 15


def breakdowns(one: BenchmarkComparison, axis: str) -> Iterator[Block]:
    yield from responses(one)
    for part in (_flips(one), _attempts(one), _groups(one), _costs(one, axis), _variants(one)):
        yield from (block for block in part if not isinstance(block, Table) or block.rows)


def _flips(one: BenchmarkComparison) -> Iterator[Block]:
    yield Table(
        "Items gained and lost",
        ["model", "versus", "gained", "lost", "negative flip rate"],
        [[r.a, r.b, len(r.gained), len(r.lost), r.negative_flip_rate] for r in one.flips],
    )
    if len(one.flips) == 1 and (row := one.flips[0]).lost:
        yield f"Only {row.b} passes {listed(row.lost)}."


def _attempts(one: BenchmarkComparison) -> Iterator[Block]:
    yield table_of(
        "With k attempts",
        ["model", "k", "pass@k", "pass^k", "G-Pass@k (0.75)", "best of k", "items"],
        [
            [r.model, r.k, r.pass_at_k, r.pass_hat_k, r.g_pass_75, r.best_of_k, r.n_items]
            for r in one.attempts
        ],
        brief=2 * BRIEF,
    )
    yield table_of(
        "Sources of the variance of one score",
        ["model", "variance", "from items", "from variants", "from runs", "from noise"],
        [[r.model, r.total, r.items, r.variants, r.runs, r.noise] for r in one.variance],
        brief=BRIEF,
    )


def _groups(one: BenchmarkComparison) -> Iterator[Block]:
    yield table_of(
        "Scores by group",
        ["model", "group", "score", "shrunk", "items"],
        [[r.model, r.group, r, r.shrunk, r.n_items] for r in one.groups],
        brief=2 * BRIEF,
    )
    yield Table(
        "Gaps between groups, clearest first",
        ["model", "group", "versus", "difference", "p", "adjusted p"],
        [
            [r.model, r.a, r.b or "all others", Signed(r), PValue(r.p_value), PValue(r.p_adjusted)]
            for r in sorted(one.group_gaps, key=lambda gap: gap.p_value)
        ],
        BRIEF,
    )


def _costs(one: BenchmarkComparison, axis: str) -> Iterator[Block]:
    points = [
        Point(
            f"{r.model} / {r.variant}" if r.variant else r.model,
            r.per_item.estimate,
            r.score.estimate,
            r.score.low,
            r.score.high,
            is_marked=r.on_frontier,
        )
        for r in one.costs
    ]
    if len(points) > 1:
        best = [point for point in points if point.is_marked]
        # Steps, since a budget between two models buys only the cheaper one.
        x, y = [p.x for p in best for _ in range(2)][1:], [p.y for p in best for _ in range(2)][:-1]
        hull = np.array([(r.per_item.estimate, r.score.estimate) for r in one.costs if r.on_hull]).T
        # A straight line between two models is a curve on a log axis.
        between = np.interp(np.arange(16 * len(hull[0]) - 15) / 16, range(len(hull[0])), hull[0])
        mixed = np.interp(between, *hull)
        yield Figure(
            "cost",
            "Score against cost",
            Axis("cost per item", is_log=0 < 10 * points[0].x < points[-1].x),
            Axis(axis),
            [
                Curve("best single model", x, y),
                Curve("best mix of two", between.tolist(), mixed.tolist()),
            ],
            points,
        )
    yield table_of(
        "Cost, cheapest first",
        [
            "model",
            "variant",
            "score",
            "per item",
            "per solved item",
            "chance on frontier",
            "chance on hull",
        ],
        [
            [r.model, r.variant, r.score.estimate, r.per_item, r.per_solved, *_chances(r)]
            for r in one.costs
        ],
    )


def _chances(row: Cost) -> list[float | None]:
    return [None if np.isnan(p) else p for p in (row.frontier_probability, row.hull_probability)]


def _variants(one: BenchmarkComparison) -> Iterator[Block]:
    yield Table(
        "Scores by variant",
        ["model", "variant", "score", "items"],
        [[r.model, r.variant, r, r.n_items] for r in one.variants],
        2 * BRIEF,
    )
    yield table_of(
        "Spread over variants; the ceiling takes each item's best",
        ["model", "variants", "worst", "best", "best variant", "std", "ceiling"],
        [
            [r.model, r.n_variants, r.worst, r.best, r.best_variant, r.std, r.ceiling]
            for r in one.variant_spreads
        ],
        brief=2 * BRIEF,
    )
    yield table_of(
        "Gain from the best variant, corrected for its having been chosen",
        ["model", "over", "gain", "p, if all variants are alike"],
        [
            [r.model, r.baseline_variant or "their mean", Signed(r.gain), PValue(r.p_value or 1)]
            for r in one.variant_spreads
            if r.gain
        ],
        note="Where the baseline did best, the gain is that of the best other variant."
        * any(r.best_variant == r.baseline_variant for r in one.variant_spreads),
        brief=2 * BRIEF,
    )
    if len(one.variant_spreads) > 1:
        pairs = counted(len(one.rank_flips), "pair")
        yield f"The variant clearly changes the order of {pairs} of models."
    yield Table(
        "Orders that flip",
        ["model", "versus", "variants ahead", "variants behind", "adjusted p"],
        [[r.a, r.b, r.a_leads, r.b_leads, PValue(r.p_adjusted)] for r in one.rank_flips],
        BRIEF,
    )


def responses(one: BenchmarkComparison) -> Iterator[Block]:
    if one.responses:
        yield table_of(
            "Responses",
            ["model", "responses", "cut off", "mean tokens"],
            [[r.model, r.n_responses, r.n_cut_off, r.mean_tokens] for r in one.responses],
            note="One that was cut off by the limit on new tokens is graded as it stands.",
            digits=0,
        )
    if n_cut_off := sum(row.n_cut_off for row in one.responses):
        total = counted(sum(row.n_responses for row in one.responses), "response")
        yield f"The limit on new tokens cut off {n_cut_off:,} of {total}."
    for first, second, n_items, rows in one._disagreements:
        if rows:
            models = one.responses[first].model, one.responses[second].model
            title = f"Responses where {models[0]} and {models[1]} differ"
            part = f"{len(rows):,} of " * (len(rows) < n_items)
            yield SideBySide(f"{title} ({part}{counted(n_items, 'item')})", models, rows)
    if one.divergences:
        yield Table(
            "KL divergence of single tokens from the reference, in nats",
            ["model", "tokens", "99th percentile", "maximum"],
            [[r.model, r.n_tokens, r.percentile_99, r.maximum] for r in one.divergences],
        )
