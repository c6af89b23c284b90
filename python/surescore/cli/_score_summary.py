"""What ``surescore score`` prints: every metric of each model on each task."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from surescore._base.notes import counted, printable

if TYPE_CHECKING:
    from surescore.comparison import BenchmarkComparison, Comparison
    from surescore.results import Results


def notices(results: "Results") -> list[str]:
    return list(dict.fromkeys(note for one in results.provenance for note in one["warnings"]))


def summarise(results: "Results") -> "Comparison":
    """Estimate every metric, in the form that ``surescore compare`` gives for one."""
    from surescore.comparison import compare

    primary = compare(results)
    found = [
        compare(of_metric, metric=metric).benchmarks[0]
        for of_benchmark in _split(results, "benchmark").values()
        for metric, of_metric in _split(of_benchmark, "metric").items()
    ]
    notes = (*notices(results), *primary.warnings)
    return dataclasses.replace(primary, benchmarks=tuple(found), warnings=notes)


def as_text(summary: "Comparison", results: "Results") -> str:
    from surescore.comparison import compare

    blocks = []
    for model, of_model in _split(results, "model").items():
        for benchmark, part in _split(of_model, "benchmark").items():
            variants = [summarise(one) for one in _split(part, "variant").values()]
            rows = [
                (one.metric, row)
                for one in summary.benchmarks
                for row in one.models
                if (one.benchmark, row.model) == (benchmark, model)
            ]
            title = f"{model} on {benchmark}, {counted(rows[0][1].n_items, 'item')}"
            width = max(16, *(len(metric) + 1 for metric, _ in rows))
            lines = [printable(title), "", f"{'metric':<{width}}{'estimate':>11}  95% interval"]
            if variants:
                lines[-1] = f"{lines[-1]:<{width + 39}}range over {len(variants)} variants"
            for index, (metric, row) in enumerate(rows):
                line = f"{printable(metric):<{width}}{row.estimate:>#11.5g}"
                line += f"  [{row.low:#.5g}, {row.high:#.5g}]"
                if spread := [one.benchmarks[index].models[0].estimate for one in variants]:
                    line = f"{line:<{width + 38}} {min(spread):#.5g} to {max(spread):#.5g}"
                lines.append(line)
            lines += _extras(compare(part).benchmarks[0], width)
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _extras(found: "BenchmarkComparison", width: int) -> Iterator[str]:
    for tries in found.attempts:
        if tries.k > 1 and (rate := tries.pass_at_k):
            name = f"pass@{tries.k}"
            yield f"{name:<{width}}{rate.estimate:>#11.5g}  [{rate.low:#.5g}, {rate.high:#.5g}]"
    for row in found.responses:
        length = "" if row.mean_tokens is None else f" of {row.mean_tokens:,.0f} tokens on average"
        yield f"\n{counted(row.n_responses, 'response')}{length}, {row.n_cut_off:,} cut off"
    for tail in found.divergences:
        yield f"\nToken KL: 99th percentile {tail.percentile_99:.3g}, maximum {tail.maximum:.3g}"


def _split(results: "Results", column: str) -> dict[str, "Results"]:
    """Return the rows for each value in `column` that has a score."""
    import pyarrow.compute as pc

    from surescore.results import Results

    table = results.to_arrow()
    if column not in table.column_names:
        return {}
    names = table.filter(pc.field("score").is_valid())[column].unique().drop_null().to_pylist()
    return {name: Results(table.filter(pc.field(column) == name)) for name in names}
