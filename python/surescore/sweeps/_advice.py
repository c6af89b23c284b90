"""Which benchmarks to keep, and why."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surescore.sweeps._result import Agreement, BenchmarkQuality

_SATURATED = 0.95
_LEAST_RELIABILITY, _LEAST_SEPARABILITY, _LEAST_SIGNAL_TO_NOISE = 0.8, 0.2, 3
# A few models often fall in the same order by chance.
_REPEATS, _REPEATS_AT_LEAST, _MODELS_FOR_A_REPEAT = 0.9, 0.8, 8


def with_advice(
    rows: Sequence[BenchmarkQuality], pairs: Sequence[Agreement], failed: Sequence[str]
) -> tuple[BenchmarkQuality, ...]:
    """Of benchmarks that rank the models alike, the one that most models ran is kept.

    Separability decides only between those that as many ran, as it depends on which models did.
    """
    by_names = {key: pair for pair in pairs for key in ((pair.a, pair.b), (pair.b, pair.a))}
    checked = {name for p in pairs if p.n_models >= _MODELS_FOR_A_REPEAT for name in (p.a, p.b)}
    kept: list[str] = []
    advised = {}
    for row in sorted(rows, key=precedence):
        if row.benchmark in failed:
            continue
        twins = [
            (pair.spearman.estimate, name, pair.n_models)
            for name in kept
            if (pair := by_names.get((row.benchmark, name))) and _repeats(row, pair)
        ]
        advice, reason = _fault(row) or _repeat(twins) or ("keep", _merit(row))
        if advice == "keep" and len(rows) > 1 and row.benchmark not in checked:
            reason += " It shares too few models with the others to tell if it repeats one."
        kept += [row.benchmark] * (advice == "keep")
        advised[row.benchmark] = dataclasses.replace(row, advice=advice, reason=reason)
    return tuple(advised.get(row.benchmark, row) for row in rows)


def precedence(row: BenchmarkQuality) -> tuple[int, float, str]:
    return -row.n_models, -row.separability.estimate if row.separability else 0, row.benchmark


def _repeats(row: BenchmarkQuality, pair: Agreement) -> bool:
    """A twin stands for a benchmark only if it has most of its models too."""
    if 2 * pair.n_models < row.n_models:
        return False
    shorter, longer = sorted((re.findall(r"[^\W_]+|\+", one) for one in (pair.a, pair.b)), key=len)
    if shorter == longer[: len(shorter)]:  # Named as a version or a part of it, so less will do.
        return pair.spearman.estimate >= _REPEATS_AT_LEAST
    is_close = pair.spearman.estimate >= _REPEATS and pair.spearman.low >= _REPEATS_AT_LEAST
    return is_close and pair.n_models >= _MODELS_FOR_A_REPEAT


def _fault(row: BenchmarkQuality) -> tuple[str, str] | None:
    if row.saturation and (share := row.saturation.estimate) >= _SATURATED:
        return (
            "saturated",
            f"The best model has {share:.0%} of the full mark, so a better one cannot show.",
        )
    if row.separability and (share := row.separability.estimate) < _LEAST_SEPARABILITY:
        told = f"only {share:.0%}" if share else "none"
        return "noisy", f"It tells {told} of the pairs of these models apart."
    if row.reliability and (value := row.reliability.estimate) < _LEAST_RELIABILITY:
        return (
            "noisy",
            f"As many new items would give scores that correlate only {value:.2f} with these.",
        )
    if row.signal_to_noise and (ratio := row.signal_to_noise.estimate) < _LEAST_SIGNAL_TO_NOISE:
        return "noisy", f"The models span only {ratio:.1f} times the noise between checkpoints."
    return None


def _repeat(twins: Sequence[tuple[float, str, int]]) -> tuple[str, str] | None:
    if not twins:
        return None
    correlation, name, count = max(twins)
    return (
        "repeats",
        f"It ranks {count:,} models much as {name} does, "
        f"with a rank correlation of {correlation:.2f}.",
    )


def _merit(row: BenchmarkQuality) -> str:
    if row.separability:
        return f"It tells {row.separability.estimate:.0%} of the pairs of models apart."
    if row.signal_to_noise:
        ratio = row.signal_to_noise.estimate
        return f"The models span {ratio:.1f} times the noise between checkpoints."
    return "Nothing speaks against it, though totals alone cannot show its noise."
