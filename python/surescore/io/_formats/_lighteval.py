"""lighteval: ``results/MODEL/results_TIME.json``, and ``details/MODEL/TIME/*.parquet``."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from surescore._base.files import Content, File
from surescore.io._formats._values import Logged, add_logged, define
from surescore.io._run import Format, Json, Reading, Run, is_number, only, warn, without
from surescore.io._settings import digest

_DETAILS = re.compile(r"details_(.+)_(\d{4}-\d\d-\d\dT[\d.:-]+)")
_NOT_SETTINGS = ("model_name", "model_config", "job_id", "total_evaluation_time_secondes")


def _is_details(content: Content) -> bool:
    names = set(content.column_names)
    return {"doc", "metric", "model_response"} <= names or {"full_prompt", "metrics"} <= names


def _recognises(content: Content) -> bool:
    results = content.first.get("results")
    return _is_details(content) or (
        isinstance(results, dict)
        and ("config_general" in content.first or any(re.search(r"\|\d+$", key) for key in results))
    )


def _read(content: Content, reading: Reading) -> Iterator[Run]:
    file = content.file
    if content.column_names:
        match = _DETAILS.fullmatch(file.stem)
        task, time = match.groups() if match else (file.stem, None)
        folder = file.folder.parent if file.folder.name == time else file.folder
        beside = file.beside(f"results_{time}", _twin(folder, "details", "results"))
        beside = beside or file.beside(f"results_{time}", folder)
        summary = Content(beside).first if beside else {}
        run = _run(content.source, summary, task, time, _below(folder, "details"))
        yield from _add_details(run, file, summary, task)
        return
    summary, time = content.first, file.stem.removeprefix("results_")
    folders = (_twin(file.folder, "results", "details") / time, file.folder / time)
    details = {one.stem: one for folder in folders for one in file.neighbours(f"_{time}", folder)}
    for task in summary["results"]:
        if task == "all" or ":_average|" in task:  # Plain means of the others.
            continue
        run = _run(content.source, summary, task, time, _below(file.folder, "results"))
        if found := details.get(f"details_{task}_{time}"):
            yield from reading.once(
                found, functools.partial(_add_details, run, found, summary, task)
            )
        else:
            yield _add_totals(run, summary, task)


def _below(folder: Path, root: str) -> str:
    """The model's name is the one or two folders under the root."""
    return folder.name if folder.parent.parent.name != root else "/".join(folder.parts[-2:])


def _twin(folder: Path, root: str, other: str) -> Path:
    top = next((parent for parent in folder.parents if parent.name == root), None)
    return folder if top is None else top.with_name(other) / folder.relative_to(top)


def _config(summary: Json, task: str) -> Json:
    configs = summary.get("config_tasks") or {}
    config = configs.get(task) or configs.get(task.rpartition("|")[0])
    return config if isinstance(config, dict) else {}


def _run(source: str, summary: Json, task: str, time: str | None, folder: str) -> Run:
    general = summary.get("config_general") or summary.get("config") or {}
    model = general.get("model_config")
    model = model if isinstance(model, dict) else {"model_config": model}
    per_task = ("generation_parameters", "system_prompt", "max_length", "max_model_length")
    *suite, name, shots = task.split("|") if "|" in task else (task, None)
    return Run(
        source,
        general.get("model_name") or model.get("model_name") or folder,
        str(name),
        label=time,
        weights=without(model, "model_name", *per_task) | only(general, "model_sha", "model_dtype"),
        edition={"suite": "|".join(map(str, suite))},
        task={"shots": shots} | only(_config(summary, task), "hf_repo", "hf_subset", "version"),
        options=only(model, *per_task) | without(general, *_NOT_SETTINGS) | _config(summary, task),
    )


def _define(run: Run, summary: Json, task: str, name: str) -> None:
    config, stated = _config(summary, task), None
    for metric in config.get("metrics") or config.get("metric") or ():
        if isinstance(metric, dict):
            given = metric.get("higher_is_better")
            if isinstance(given, dict) or metric.get("metric_name") == name:
                stated = given.get(name, stated) if isinstance(given, dict) else given
    define(run, name, stated)


def _add_totals(run: Run, summary: Json, task: str) -> Run:
    figures, size = summary.get("results", {}).get(task, {}), _config(summary, task)
    for name, value in figures.items():
        if is_number(value) and not name.endswith("_stderr") and name not in run.scores:
            _define(run, summary, task, name)
            run.add_total(
                name, value, figures.get(f"{name}_stderr"), size.get("effective_num_docs")
            )
    return run


def _add_details(run: Run, file: File, summary: Json, task: str) -> list[Run]:
    content, n_seen = Content(file), Counter[str]()
    run.source, is_new = content.source, "doc" in content.column_names
    found: dict[str, list[Logged]] = {}
    wanted = ["doc.id", "doc.query", "metric"] if is_new else ["example", "metrics"]
    rows = list(content.columns_of(wanted))
    splits = _config(summary, task).get("evaluation_splits") or ()  # Each numbers its items from 0.
    ids = {row["doc"].get("id") for row in rows if is_new} - {None, ""}
    for row in rows:
        doc = row["doc"] if is_new else {"query": row["example"]}
        item, text = doc.get("id"), digest(doc.get("query"))
        if len(splits) > 1 or len(ids) < len(rows):  # The rows are shuffled, so only text tells.
            item = f"{item}/{text}" if item else text
            n_seen[item] += 1
            item += f"/{n_seen[item]}"
        values = row["metric" if is_new else "metrics"]
        values = ast.literal_eval(values) if isinstance(values, str) else values
        for name, value in values.items():
            found.setdefault(name, []).append((item, text, _value(value)))
    reported = summary.get("results", {}).get(task, {})
    size = _config(summary, task).get("effective_num_docs")
    for name, logged in found.items():
        _define(run, summary, task, name)
        add_logged(run, name, logged, reported.get(name), size)
    if not summary:
        warn(f"{run.source} has no results file, so its model is named {run.model!r}")
    return [_add_totals(run, summary, task)]


def _value(value: Any) -> Any:
    if isinstance(value, dict) and {"golds", "preds"} <= set(value):
        golds, given = value["golds"], value["preds"]
        # A chosen class stands beside a list of the right ones.
        return [golds[0] if is_number(given) and len(golds) == 1 else golds, given]
    if isinstance(value, dict) and {"logprobs", "weights"} <= set(value):
        return [value["logprobs"], value["weights"]]
    return value


FORMAT = Format("lighteval", _recognises, _read)
