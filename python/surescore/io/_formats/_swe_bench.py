"""SWE-bench: the leaderboard's files, the harness's reports, and a submission's results."""

import itertools
from collections.abc import Iterator
from typing import Any

from surescore._base.errors import InputError
from surescore._base.files import Content, File, Lazy
from surescore.io._run import SHARE, Format, Json, Reading, Run, is_number, warn

_METRIC = "resolved"
# Not "submitted_ids", which also has the predictions for instances outside the run.
_FAILED, _NOT_RUN = ("unresolved_ids", "empty_patch_ids"), ("error_ids", "incomplete_ids")
_SIZES = {"verified": 500, "bash-only": 500, "lite": 300, "multilingual": 300, "test": 2294}


def _is_instances(first: Any) -> bool:
    """Whether this is ``{id: {"resolved": ...}}``."""
    one = next(iter(first.values()), None) if isinstance(first, dict) else None
    return isinstance(one, dict) and isinstance(one.get("resolved"), bool)


def _is_report(first: Json) -> bool:
    """Terminal-Bench has the first two keys as well, beside its list of trials."""
    return {"resolved_ids", "unresolved_ids"} <= set(first) and "results" not in first


def _is_submission(first: Json) -> bool:
    is_marked = "no_generation" in first or "generated" in first
    return is_marked and isinstance(first.get("resolved"), list)


def _recognises(content: Content) -> bool:
    first = content.first
    return (
        isinstance(first.get("leaderboards"), list | Lazy)
        or _is_report(first)
        or _is_submission(first)
        or _is_instances(first)
        or _is_instances(next(iter(first.values()), None))
    )


def _read(content: Content, reading: Reading) -> Iterator[Run]:
    first = content.first
    if "leaderboards" in first:
        yield from _read_leaderboards(content)
    elif "resolved_ids" in first:
        yield _read_report(content)
    elif isinstance(first.get("resolved"), list):
        yield _read_submission(content, reading)
    else:
        yield from _read_instances(content)


def _run(content: Content, model: str, split: str | None = None) -> Run:
    """Submissions are kept as evaluation/SPLIT/NAME/results/results.json."""
    folders = [part.lower() for part in content.file.folder.parts[-5:]]
    for parent, name in itertools.pairwise(folders):
        if name in (*_SIZES, "multimodal") and (name != "test" or parent == "evaluation"):
            split = split or name
    edition = {"split": split}
    return Run(content.source, model, "swe-bench", edition=edition, metrics={_METRIC: SHARE})


def _add_instances(run: Run, entries: Json) -> Run:
    for item, entry in entries.items():
        run.add(_METRIC, item, entry["resolved"], cost=entry.get("cost"))
    return run


def _read_leaderboards(content: Content) -> Iterator[Run]:
    for board in content.first["leaderboards"]:
        for entry in board["results"]:
            run = _run(content, entry["name"], split := board["name"].lower())
            run.options = {"folder": entry.get("folder")}
            share = None if entry.get("resolved") is None else float(entry["resolved"]) / 100
            if details := entry.get("per_instance_details"):
                _add_instances(run, details).check(_METRIC, share, rounding=0.0005)
            else:
                run.add_total(_METRIC, share, None, _SIZES.get(split), entry.get("cost"))
            yield run


def _read_instances(content: Content) -> Iterator[Run]:
    models, folder = content.first, content.file.folder
    is_single = _is_instances(models)
    if is_single:
        # The harness writes MODEL/INSTANCE/report.json, and a submission MODEL/logs/INSTANCE/.
        folder = folder.parent if folder.name in models else folder
        folder = folder.parent if folder.name == "logs" else folder
        models = {folder.name: models}
        if content.file.stem == "report":
            warn(
                "SWE-bench writes no report.json for an empty patch or an error, so scores from "
                "those files may be too high. The run's final report counts every instance"
            )
    for model, entries in models.items():
        run = _add_instances(_run(content, model), entries)
        run.label = folder.parent.name if is_single and len(entries) == 1 else None
        yield run


def _read_report(content: Content) -> Run:
    report, run = content.first, _run(content, _model(content.file))
    run.task = {"instances": report.get("total_instances")}
    resolved = set(report["resolved_ids"])
    not_run = set().union(*(report.get(key, ()) for key in _NOT_RUN))
    for item in sorted(resolved.union(not_run, *(report.get(key, ()) for key in _FAILED))):
        run.add_pass(_METRIC, item, item in resolved, ran=item not in not_run)
    if report.get("total_instances") and is_number(report.get("resolved_instances")):
        run.check(_METRIC, report["resolved_instances"] / report["total_instances"])
    return run


def _read_submission(content: Content, reading: Reading) -> Run:
    """The failures are not listed, so the benchmark's size has to come from elsewhere."""
    run, items = _run(content, _model(content.file)), reading.benchmark_items
    size = _SIZES.get(split := run.edition["split"])
    if size and isinstance(items, int) and items != size:
        is_another = items in _SIZES.values()
        warn(
            f"SWE-bench {split.title()} has {size:,} instances, "
            + (f"so that size is used for it, not {items:,}" if is_another else f"not {items:,}")
        )
        items = size if is_another else items
    if (items := size if items is None else items) is None:
        raise InputError(
            f"{content.source}: these SWE-bench results do not list the failed instances. "
            "Give the benchmark's size or ids with --benchmark-items, or benchmark_items="
        )
    run.unlisted = items, 0.0
    lists = (ids for ids in content.first.values() if isinstance(ids, list))
    run.mentioned = {str(item) for ids in lists for item in ids}
    resolved = set(content.first["resolved"])
    for item in sorted(resolved.union(content.first.get("no_logs", ()))):
        run.add_pass(_METRIC, item, item in resolved, ran=False)
    return run


def _model(file: File) -> str:
    names = [file.stem, *reversed(file.folder.parts)]
    return next(name for name in names if name not in ("results", "report"))


def _main_file(file: File) -> File | None:
    """A submission's folder also has breakdowns of its results, and a report on each instance."""
    if file.stem.startswith("resolved_by_"):
        return file.beside("results")
    if file.stem == "report" and not file.is_named and file.folder.parent.name == "logs":
        return file.beside("results", file.folder.parent.with_name("results"))
    return None


FORMAT = Format("SWE-bench", _recognises, _read, _main_file)
