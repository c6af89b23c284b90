"""Every Eval Ever: a record of totals, ``ID.json``, and its optional ``ID_samples.jsonl``."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator

from surescore._base.files import Content, File
from surescore.io._run import Format, Json, Reading, Run, is_number, only, warn, without
from surescore.results._known import metric_named

_CONVERTED = re.compile(r"(\S+)( .+)? on (\S+)(?: for scorer (\S+))?")  # From Inspect or HELM.
_UNKNOWN_LEVEL = -1


def _recognises(content: Content) -> bool:
    names = set(content.first)
    return "schema_version" in names and (
        {"model_info", "evaluation_results"} <= names or {"sample_id", "evaluation"} <= names
    )


def _main_file(file: File) -> File | None:
    return file.beside(file.stem[: -len("_samples")]) if file.stem.endswith("_samples") else None


def _read(content: Content, reading: Reading) -> list[Run]:
    record, file = content.first, content.file
    runs: dict[str, Run] = {}
    if "sample_id" in record:
        _add_samples(content, [], runs)
        return list(runs.values())
    results = list(_results(content, runs))
    details = record.get("detailed_evaluation_results") or {}
    named = str(details.get("file_path", "")).rpartition("/")[2].partition(".json")[0]
    if samples := file.beside(f"{file.stem}_samples") or (named and file.beside(named)):
        reading.once(samples, lambda: _add_samples(Content(samples), results, runs))
    elif details:
        warn(f"{content.source}: its samples are not beside it, so only its totals are used")
    for result, run, name in results:
        score, spread = result["score_details"]["score"], result["score_details"].get("uncertainty")
        if run.has_items(name):
            run.check(name, score, rounding=0.0005, size=(spread or {}).get("num_samples"))
        elif not _is_unknown(result, score):
            error = ((spread or {}).get("standard_error") or {}).get("value")
            run.add_total(name, score, error, (spread or {}).get("num_samples"))
    return list(runs.values())


def _results(content: Content, runs: dict[str, Run]) -> Iterator[tuple[Json, Run, str]]:
    """Give each result its run, which is added to `runs`, and a name for its metric."""
    record = content.first
    model = record["model_info"]
    for result in record["evaluation_results"]:
        config, benchmark = result["metric_config"], result["evaluation_name"]
        described = str(config.get("evaluation_description") or "").partition(" (filter")[0]
        name = config.get("metric_name") or config.get("metric_id")
        if converted := _CONVERTED.fullmatch(benchmark):
            benchmark = converted[3]
            parts = [converted[1], *(converted[2] or "").split(), converted[4]]
            name = ",".join(filter(None, parts))
        name = name or (described if described and " " not in described else "score")
        generation = result.get("generation_config") or {}
        run = runs.get(benchmark) or Run(
            content.source,
            model.get("id") or model["name"],
            benchmark,
            label=record.get("evaluation_id"),
            options=without(model, "id", "developer")
            | without(generation.get("generation_args"), "execution_command")
            | only(generation, "additional_details")
            | only(record.get("source_metadata"), "source_name", "source_organization_name")
            | only(record, "eval_library"),
        )
        runs[benchmark] = run
        name += "".join(f",{k}={v}" for k, v in (config.get("metric_parameters") or {}).items())
        if name in run.metrics:
            name += f",{result.get('evaluation_result_id') or len(run.metrics) + 1}"
        lower = config.get("lower_is_better")
        metric = metric_named(name, None if lower is None else not lower)
        low, high = config.get("min_score"), config.get("max_score")
        if is_number(low) and is_number(high) and low < high:
            metric = dataclasses.replace(metric, bounds=(low, high))
        run.metrics[name] = metric
        yield result, run, name


def _add_samples(
    content: Content, results: list[tuple[Json, Run, str]], runs: dict[str, Run]
) -> list[Run]:
    # A sample without the id of its result belongs to the first result of its evaluation.
    by_id = {one[0].get("evaluation_result_id"): one for one in results}
    by_name = {
        key: one for one in results[::-1] for key in (one[0]["evaluation_name"], one[1].benchmark)
    }
    attempts = Counter[tuple[Run, str, str]]()
    for sample in content.records():
        key, title = sample.get("evaluation_result_id"), sample["evaluation_name"]
        found = (key and by_id.get(key)) or by_name.get(title)
        if not found and results and len(runs) == 1 and not key:
            found = results[0]
        if not found:
            run = runs.setdefault(title, Run(content.source, sample["model_id"], title))
            found = {}, run, key or "score"
        (result, run, name), item = found, str(sample["sample_id"])
        attempts[run, name, item] += 1
        score = sample["evaluation"].get("score", sample["evaluation"].get("is_correct"))
        run.add(
            name,
            item,
            None if _is_unknown(result, score) else score,
            run=attempts[run, name, item],
            item_hash=sample.get("sample_hash"),
            counted_as_wrong=(bool(sample.get("error")) and score == 0) or None,
        )
    return []


def _is_unknown(result: Json, score: object) -> bool:
    """Leaderboards also write -1 for a missing score on a scale that starts at 0."""
    config = result.get("metric_config", {})
    is_below = is_number(low := config.get("min_score")) and low > _UNKNOWN_LEVEL
    return score == _UNKNOWN_LEVEL and bool(config.get("has_unknown_level") or is_below)


FORMAT = Format("Every Eval Ever", _recognises, _read, _main_file)
