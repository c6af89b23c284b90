"""lm-evaluation-harness: samples, the totals of tasks that have none, and groups of tasks."""

import ast
import contextlib
import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from surescore._base.files import Content, File
from surescore.io._formats._groups import add_group
from surescore.io._formats._values import Logged, add_logged, define
from surescore.io._run import Format, Json, Reading, Run, is_number, only, warn, without

_TIME = r"\d{4}-\d\d-\d\dT[\d.:-]+"
_SAMPLES = re.compile(rf"samples_(.+?)(?:_({_TIME}))?")
_NOT_METRICS = re.compile(
    r"doc(_id)?|target|arguments|(filtered_)?resps|filter|\w+_hash|truth|(prompt|logit)_\d+"
    r"|alias|name|samples?(_len|_count)?|\w+_stderr|bypass"
)
# A summary's figures, times and machine, and the settings that have another place in a Run.
_NOT_OPTIONS = re.compile(
    r"results|groups|group_subtasks|configs?|versions|n-shot|n-samples|higher_is_better|samples"
    r"|task_hashes|pretty_env_info|total_evaluation_time\w*|model_name\w*|fewshot_as_multiturn"
    r"|(chat_template|system_instruction)(_sha)?"
)
_LENGTHS = ("max_length", "max_model_len", "max_gen_toks")  # Often set anew for each task.
_DATA = ("dataset_path", "dataset_name", "dataset_kwargs", "test_split", "doc_to_text")


def _is_samples(first: Json) -> bool:
    return "doc_id" in first and not {"resps", "filtered_resps", "logit_0"}.isdisjoint(first)


def _is_summary(first: Json) -> bool:
    """lighteval began as a fork, and has the same two keys."""
    if "versions" not in first or not isinstance(first.get("results"), dict):
        return False
    return "config_general" not in first and not any("|" in task for task in first["results"])


def _read(content: Content, reading: Reading) -> list[Run]:
    if not _is_samples(content.first):
        return list(_read_summary(content, reading))
    file = content.file
    match = _SAMPLES.fullmatch(file.stem)
    task, time = match.groups() if match else (file.stem.removesuffix("_write_out_info"), None)
    beside = file.beside(f"results_{time}" if time else "results")
    if time and not beside:  # `--output_path NAME.json` writes NAME_TIME.json.
        others = (one for one in file.neighbours(f"_{time}") if not _SAMPLES.fullmatch(one.stem))
        beside = next(others, None)
    if beside and _is_summary(summary := Content(beside).first):
        # Older versions name a file after the model's arguments and then the task.
        names = [name for name in summary["results"] if f"_{task}".endswith(f"_{name}")]
        run = _run(content, summary, max(names, key=len, default=task), time)
    else:
        summary = {}
        run = Run(content.source, file.folder.name.replace("__", "/"), task, label=time)
        warn(f"{content.source} has no results file beside it, so its model is named {run.model!r}")
    return _add_samples(run, content, summary)


def _read_summary(content: Content, reading: Reading) -> Iterator[Run]:
    summary, file = content.first, content.file
    time = match[1] if (match := re.search(rf"_({_TIME})$", file.stem)) else None
    children = {name: own for name, own in summary.get("group_subtasks", {}).items() if own}
    for name in summary.get("groups", {}).keys() - children.keys():  # Before these were listed.
        children[name] = [task for task in summary["results"] if name in _tags(summary, task)]
    runs: dict[str, Run] = {}
    for task in (name for name in summary["results"] if name not in children):
        run = _run(content, summary, task, time)
        if samples := file.beside(f"samples_{task}_{time}" if time else f"samples_{task}"):
            read = functools.partial(_read_beside, run, samples, summary)
            run = next(iter(reading.once(samples, read)), run)
        _add_totals(run, summary)
        runs[task] = run

    def leaves(name: str) -> list[Run]:
        if name not in children:
            return [runs[name]] if name in runs else []
        return list(dict.fromkeys(run for child in children[name] for run in leaves(child)))

    groups = []
    for name in sorted(filter(leaves, children), key=lambda name: -len(leaves(name))):
        tasks = leaves(name)
        group = tasks[0].like(name)
        group.source, group.task = content.source, only(group.task, "shots", "system")
        for label, value, error in _figures(summary, name):
            add_group(group, label, tasks, value, error)
        if group.scores:  # Larger groups come first, so each run ends up under its nearest.
            group.part_of = tasks[0].part_of
            for task in tasks:
                task.part_of = group
            groups.append(group)
    yield from (*groups, *runs.values())


def _tags(summary: Json, task: str) -> list[str]:
    tags = summary.get("configs", {}).get(task, {}).get("group") or []
    return [tags] if isinstance(tags, str) else list(tags)


def _read_beside(run: Run, samples: File, summary: Json) -> list[Run]:
    run.source = str(samples.path)
    return _add_samples(run, Content(samples), summary)


def _add_samples(run: Run, content: Content, summary: Json) -> list[Run]:
    task = run.benchmark
    reported = {label: value for label, value, _ in _figures(summary, task)}
    # Older logs repeat the items for each filter in turn, without naming it.
    listed = summary.get("configs", {}).get(task, {}).get("filter_list")
    kinds = [one["name"] for one in listed or ()] or [one.partition(",")[2] for one in reported]
    kinds, n_seen = list(dict.fromkeys(kinds)) or [""], Counter[str]()
    found: dict[str, list[Logged]] = {}
    for sample in content.records():
        item = str(sample["doc_id"])
        kind = sample.get("filter") or kinds[n_seen[item] % len(kinds)]
        n_seen[item] += 1
        for name in sample.get("metrics") or sample:
            if not _NOT_METRICS.fullmatch(name) and not _is_mark(name, sample.get(name)):
                entry = (item, sample.get("doc_hash"), _value(sample.get(name)))
                found.setdefault(_label(name, kind), []).append(entry)
    for label, logged in found.items():
        define(run, label, _direction(summary, task, label))
        add_logged(run, label, logged, reported.get(label), _size(summary, task))
    if (size := _size(summary, task)) and size != len(n_seen):
        warn(f"{content.source} holds {len(n_seen):,} items, but the run scored {size:,}")
    _add_totals(run, summary)
    return [run]


def _add_totals(run: Run, summary: Json) -> None:
    for label, value, error in _figures(summary, run.benchmark):
        if label not in run.scores:
            define(run, label, _direction(summary, run.benchmark, label))
            run.add_total(label, value, error, _size(summary, run.benchmark))


def _figures(summary: Json, task: str) -> Iterator[tuple[str, float, object]]:
    figures = summary.get("results", {}).get(task, {})
    for key, value in figures.items():
        name, _, kind = key.partition(",")
        if is_number(value) and not _NOT_METRICS.fullmatch(name) and not _is_mark(name, value):
            yield _label(name, kind), value, figures.get(key.replace(name, f"{name}_stderr", 1))


def _is_mark(name: str, value: object) -> bool:
    """RULER has a metric for each length, and gives -1 to the items of other lengths."""
    return value == -1 and name.isdecimal()


def _value(value: Any) -> Any:
    if isinstance(value, str):  # Version 0.3 wrote each value's repr.
        with contextlib.suppress(ValueError, SyntaxError, MemoryError):
            value = ast.literal_eval(value)
    return list(value) if isinstance(value, tuple) else value


def _label(name: str, kind: str) -> str:
    return name if kind in ("", "none") else f"{name},{kind}"


def _direction(summary: Json, task: str, label: str) -> object:
    return summary.get("higher_is_better", {}).get(task, {}).get(label.partition(",")[0])


def _size(summary: Json, task: str) -> Any:
    return summary.get("n-samples", {}).get(task, {}).get("effective")


def _arguments(given: Any) -> Json:
    if isinstance(given, str):
        return dict(part.strip().partition("=")[::2] for part in given.split(",") if part.strip())
    return dict(given or {})


def _run(content: Content, summary: Json, task: str, time: str | None) -> Run:
    config, own = summary.get("config", {}), summary.get("configs", {}).get(task, {})
    arguments = _arguments(config.get("model_args"))
    names = (arguments.get(key) for key in ("peft", "delta", "pretrained", "model", "engine"))
    name = summary.get("model_name") or next(filter(None, names), config.get("model"))
    name, revision = name or content.file.stem, arguments.pop("revision", "main")
    return Run(
        content.source,
        name if revision == "main" else f"{name}@{revision}",
        task,
        label=time,
        weights=without(arguments, *_LENGTHS),
        task={
            "shots": summary.get("n-shot", {}).get(task, config.get("num_fewshot")),
            "system": summary.get("system_instruction") or summary.get("system_instruction_sha"),
            "version": summary["versions"].get(task),
        }
        | only(own, *_DATA),
        options={
            "chat": summary.get("chat_template") or summary.get("chat_template_sha"),
            "fewshot_as_multiturn": summary.get("fewshot_as_multiturn") or None,
        }
        | _arguments(config.get("gen_kwargs"))
        | only(arguments, *_LENGTHS)
        | without(config, "model_args", "gen_kwargs", "num_fewshot", "bootstrap_iters", "no_cache")
        | without(
            own, "metadata", "num_fewshot", "task", "task_alias", "tag", "group", "group_alias"
        )
        | {"metadata": without(own.get("metadata"), *arguments, "version", "config_source")}
        | {key: value for key, value in summary.items() if not _NOT_OPTIONS.fullmatch(key)},
    )


FORMAT = Format("lm-eval", lambda one: _is_samples(one.first) or _is_summary(one.first), _read)
