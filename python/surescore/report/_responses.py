"""The layout of what models wrote, and of their worst tokens' divergence."""

from collections.abc import Iterator

from surescore._base.notes import counted
from surescore.comparison import BenchmarkComparison
from surescore.report._blocks import Block, SideBySide, Table, table_of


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
