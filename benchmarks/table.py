"""Turns saved timings into tables."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

HEADER = "| work | ours | best peer | speed-up | limit | targets | machine |\n" + "|---" * 7 + "|"
Saved = dict[str, Any]


# The rows that the manual shows, as patterns of their names in each suite.
CHOSEN = {
    "logprobs": "`token_logprobs`, 2,048|`token_stats`",
    "training": "mean loss with gradients, 2,048|trainable head.*2,048.*bfloat16",
    "training_avx2": "mean loss with gradients, 2,048.*float32",
    "trainers": "GRPO, 8.*all weights|DPO.*LoRA|Trainer.*LoRA",
    "scoring": "SmolLM2",
    "rollouts": ".*temperature 0.6",
    "resampling": "mean, n|mean of 0/1|`auc`|a Python callable, n|two-sample",
    "many_tests": "max-T.*50 . 50",
    "studies": "mean, percentile",
    "ranking": "Bradley|sweep",
}


def summary(suites: Mapping[str, Saved]) -> str:
    """A row that was measured on several machines is shown from the last."""
    lines, machines = ["| work | time | fastest peer | speed-up | machine |", "|---" * 5 + "|"], {}
    for name, pattern in CHOSEN.items():
        lines.append(f"| **{suites[name]['title']}** |" + " |" * 4)
        rows = {row["work"]: row for row in suites[name]["rows"] if re.match(pattern, row["work"])}
        for work, row in rows.items():
            letter = machines.setdefault(row["hardware"], ascii_uppercase[len(machines)])
            best, seconds = _best(row), _seconds(row)
            cells = work, _duration(seconds), best["name"], _times(_seconds(best) / seconds), letter
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", _legend(machines)])


def _legend(machines: Mapping[str, str]) -> str:
    return "\n".join(f"- Machine {letter}: {hardware}." for hardware, letter in machines.items())


def page(suites: Sequence[Saved]) -> str:
    rows = [row for suite in suites for row in suite["rows"]]
    libraries = ", ".join(sorted({name for row in rows for name in row["libraries"]}))
    machines = dict(
        zip(dict.fromkeys(row["hardware"] for row in rows), ascii_uppercase, strict=False)
    )
    lines = [HEADER]
    for suite in suites:
        lines.append(f"| **{suite['title']}** |" + " |" * 6)
        lines += [line(row, machines[row["hardware"]]) for row in suite["rows"]]
    losses = [
        f"- {row['work']} (machine {machines[row['hardware']]}): {', '.join(why)}."
        for row in rows
        if (why := [*_losses(row)])
    ]
    parts = [
        "## Every row",
        _legend(machines),
        f"The libraries were {libraries}.",
        "\n".join(lines),
    ]
    return "\n\n".join(
        [*parts, "## Where we lose or miss a target", "\n".join(losses) or "Nowhere."]
    )


def line(row: Saved, machine: str = "") -> str:
    seconds, limit = _seconds(row), row["limit"]
    work = f"{row['work']} ({row['note']})" if "note" in row else row["work"]
    cells = [work, _cost(row), "", "", "", "", machine]
    if best := _best(row):
        cost = f": {_cost(best)}"
        if best["scale"] != 1:  # Its memory on a part says nothing about the whole.
            cost = f" (timed on 1/{best['scale']:.0f}): {_duration(_seconds(best))}"
        cells[2:4] = best["name"] + cost, _times(_seconds(best) / seconds)
    if limit:
        share = limit["seconds"] / seconds
        cells[4] = f"{limit['name']}: {_duration(limit['seconds'])} ({share:.0%})"
    cells[5] = "; ".join(text if met else f"**missed** {text}" for text, met in _targets(row))
    return f"| {' | '.join(cells)} |"


def _best(row: Saved) -> Saved | None:
    return min((peer for peer in row["peers"] if peer["is_rival"]), key=_seconds, default=None)


def _targets(row: Saved) -> Iterator[tuple[str, bool]]:
    peak = row["peak_bytes"]
    if (most := row["megabytes_target"]) is not None:
        yield f"under {most:,g} MB", peak <= most * 1e6
    if (longest := row.get("seconds_target")) is not None:
        yield f"under {_duration(longest)}", _seconds(row) <= longest
    if row["limit"] and (share := row["limit"].get("target")):
        yield f"{share:.0%} of the limit", row["limit"]["seconds"] >= share * _seconds(row)
    for peer in row["peers"]:
        if (wanted := peer["speedup_target"]) is not None:
            reached = _seconds(peer) / _seconds(row)
            yield f"{_times(wanted)} {peer['name']} (got {_times(reached)})", reached >= wanted
        if (share := peer["memory_target"]) is not None:
            theirs = peer["peak_bytes"]
            yield f"{share:.0%} of its {theirs / 1e6:,.0f} MB", peak <= share * theirs


def _losses(row: Saved) -> Iterator[str]:
    if (best := _best(row)) and _seconds(best) < _seconds(row):
        yield f"slower than {best['name']}"
    yield from (f"misses {text}" for text, met in _targets(row) if not met)
    yield from row.get("failures", ())


def _seconds(timed: Saved) -> float:
    return statistics.median(timed["seconds"]) * timed.get("scale", 1)


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):,g}x"


def _duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * factor:.3g}'):,g} {unit}"


def _cost(timed: Saved) -> str:
    return f"{_duration(_seconds(timed))}, {timed['peak_bytes'] / 1e6:,.0f} MB"
