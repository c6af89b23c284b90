"""Noticing that `score` put one benchmark to its models in different ways."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from surescore.comparison._notes import Notes, listed


def note_differing_prompts(provenance: Iterable[Mapping[str, Any]], warnings: list[str]) -> None:
    """Name the options on which runs of one benchmark and variant differ."""
    first: dict[tuple[str, str, str], object] = {}
    differing = defaultdict(set)
    for record in provenance:
        task = _as_mapping(record.get("task"))
        benchmark = str(task.get("name"))
        for variant, options in _as_mapping(task.get("formats")).items():
            for option, value in _as_mapping(options).items():
                if first.setdefault((benchmark, variant, option), value) != value:
                    differing[benchmark].add(option)
    for benchmark, names in differing.items():
        Notes(warnings, benchmark).add(
            f"the runs' prompts differ in {listed(sorted(names))}. Runs with one model name "
            "count as repeats: to compare prompts, give each a name (--name)"
        )


def _as_mapping(value: object) -> Mapping[str, Any]:
    """A user's own provenance can hold anything under these keys."""
    return value if isinstance(value, Mapping) else {}
