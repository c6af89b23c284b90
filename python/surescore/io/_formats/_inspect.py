"""Inspect logs, as JSON or as an ``.eval`` archive."""

import contextlib
import math
import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from surescore._base.files import Content, check_cells
from surescore.io._run import Format, Json, Reading, Run, Score, is_number, only, warn, without
from surescore.io._settings import digest, label_of
from surescore.results import Metric
from surescore.results._known import PER_TOKEN, metric_named

_HEADERS = ("header.json", "_journal/start.json")  # An unfinished log has only the second.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_HOUSEKEEPING = re.compile(
    r"log_\w+|max_(samples|tasks|subprocesses|sandboxes|dataset_memory)|epochs\w*|\w+_on_(error|fail)"
    r"|sandbox_cleanup|score_display|sample_shuffle|trace|limit|sample_id"
)
# The ids and labels of a log, and the settings that have another place in a Run.
_NOT_OPTIONS = (
    *("eval_set_id", "eval_id", "run_id", "task_id", "created", "task_display_name", "tags"),
    *("task", "task_registry_name", "task_args", "task_args_passed", "task_version", "dataset"),
    *("solver", "solver_args", "solver_args_passed", "scorers", "metrics", "config", "viewer"),
    *("model", "model_args", "model_base_url", "model_generate_config", "shards"),
    *("headline_metric", "task_description"),
)
_PER_SEQUENCE = Metric(higher_is_better=False, transform="exp")
_MEANS = ("perplexity_per_token", "accuracy", "mean", "all")
# From a sample's scores, how many of them are passes, and the k in a name such as "pass_at_5".
_REDUCERS: dict[str, Callable[[list[float], int, int], float]] = {
    "max": lambda scores, *_: max(scores),
    "min": lambda scores, *_: min(scores),
    "median": lambda scores, *_: statistics.median(scores),
    **dict.fromkeys(("mode", "majority"), lambda scores, *_: statistics.mode(scores)),
    "at_least": lambda _, right, k: float(right >= k),
    "pass_at": lambda all_, right, k: 1 - math.comb(len(all_) - right, k) / math.comb(len(all_), k),
    "pass_k": lambda all_, right, k: math.comb(right, k) / math.comb(len(all_), k),
}
_SPREADS = re.compile(r"std\w*|var|bootstrap_std\w*|\w+_stderr|ci(_\w+)?")


def _recognises(content: Content) -> bool:
    spec = content.first.get("eval")
    is_json = isinstance(spec, dict) and "task" in spec and "model" in spec
    return is_json or any(name in content.member_names for name in _HEADERS)


def _read(content: Content, reading: Reading) -> list[Run]:
    samples: Iterable[Json]
    if names := content.member_names:
        [log] = content.member_records([name for name in _HEADERS if name in names][:1])
        samples = content.member_records([n for n in names if re.fullmatch(r"samples/.*\.json", n)])
    else:
        log, samples = content.first, content.first.get("samples") or []
    run, results = _run(content.source, log), log.get("results") or {}
    if log.get("status") != "success":
        warn(f"{content.source}: the run did not finish ({log.get('status', 'started')})")
    # The first version of the format had one scorer, and one `score` on each sample.
    lone = (results.get("scorer") or {}).get("name", "score")
    scorers = results.get("scores") or [{"name": lone, "metrics": results.get("metrics", {})}]
    metrics = [metric for scorer in scorers for metric in scorer["metrics"].values()]
    options = (metric.get("params") or metric.get("options") or {} for metric in metrics)
    cluster = next((one["cluster"] for one in options if one.get("cluster")), None)
    n_samples = _add_samples(run, samples, lone, cluster, content.size_on_disk)
    if (size := results.get("total_samples") or 0) > n_samples > 0:
        warn(f"{content.source} holds {n_samples:,} of {size:,} samples")
    if not results:  # A run that was cut short has only what its task declared.
        scorers = [
            {"scorer": scorer, "name": key or scorer, "reducer": reducer, "metrics": {}}
            for scorer, _, key in (name.partition("/") for name in run.scores)
            for reducer in (log["eval"].get("config") or {}).get("epochs_reducer") or [None]
        ]
    declared, has_samples = log["eval"].get("headline_metric") or {}, bool(n_samples)
    wanted = {"name": declared.get("score")} | only(declared, "scorer", "reducer")
    scorers.sort(key=lambda one: declared.get("metric") not in (None, *one["metrics"]))
    scorers.sort(key=lambda one: any(v not in (None, one.get(k)) for k, v in wanted.items()))
    names = [_settle(run, one, log, size * (n_samples < size), has_samples) for one in scorers]
    run.scores = {name: run.scores.get(name, []) for name in (*names, *run.scores)}
    return [run]


def _settle(run: Run, scorer: Json, log: Json, size: int, has_samples: bool) -> str:
    """Give one entry of the results its metrics, and return the name of the foremost."""
    name, figures = scorer["name"], {k: one.get("value") for k, one in scorer["metrics"].items()}
    if name not in run.scores and scorer.get("scorer") not in (None, name):
        name = f"{scorer['scorer']}/{name}"
    suffix = "" if scorer.get("reducer") in (None, "mean") else f",{scorer['reducer']}"
    if suffix and name in run.scores:
        run.scores[name + suffix] = _reduced(run.scores[name], scorer["reducer"])
    mean = next((key for key in _MEANS if key in figures), None)
    labels = {key: f"{name}/{key}{suffix}" for key in figures if not _SPREADS.fullmatch(key)}
    labels |= only({mean: name + suffix, "perplexity_per_seq": f"{name}_per_seq"}, *labels)
    if mean == "perplexity_per_token":
        run.metrics |= {name + suffix: PER_TOKEN, f"{name}_per_seq": _PER_SEQUENCE}
    elif mean == "accuracy" and metric_named(name).higher_is_better:
        run.metrics[name + suffix] = metric_named(name, True)
    declared = (log["eval"].get("headline_metric") or {}).get("metric")
    if (first := next((key for key in (declared, mean, *labels) if key in labels), None)) is None:
        return str(name + suffix)
    if labels[first] not in run.scores and is_number(figures[first]):  # A mean by another name?
        for own in (one for one in run.scores if one.startswith(name) and one.endswith(suffix)):
            if run.agrees(own, figures[first]):
                return own
    epochs = (log["eval"].get("config") or {}).get("epochs") or 1
    count = scorer.get("scored_samples") or (log["results"].get("completed_samples") or 0) / epochs
    error = figures.get("stderr", figures.get("bootstrap_stderr", figures.get("bootstrap_std")))
    for key, label in labels.items():
        if run.scores.get(label):
            run.check(label, figures[key], size=size)
        elif key == first or not has_samples:
            spread = error if key == mean or len(labels) == 1 else None
            run.add_total(label, figures[key], spread, count, _cost(log.get("stats") or {}))
    return labels[first]


def _reduced(rows: list[Score], reducer: str) -> list[Score]:
    """Give each sample one score for all its epochs, or none at all by an unknown reducer."""
    kind, k = re.findall(r"^(.*?)(?:_(\d+))?$", reducer)[0]
    epochs: dict[str, list[Score]] = {}
    for row in rows if kind in _REDUCERS else ():
        epochs.setdefault(row.item, []).append(row)
    reduced = []
    for own in epochs.values():
        scores, score = [row.score for row in own if row.score is not None], None
        if len(scores) >= (int(k) if kind.startswith("pass") else 1):
            score = _REDUCERS[kind](scores, sum(one >= 1 for one in scores), int(k or 1))
        if kind == "majority" and 2 * scores.count(score or 0) <= len(own):
            score = None
        cost = sum(row.cost or 0 for row in own) or None
        reduced.append(replace(own[0], score=score, run=None, cost=cost, counted_as_wrong=None))
    return reduced


def _run(source: str, log: Json) -> Run:
    spec, plan = log["eval"], log.get("plan") or {}
    package, _, task = spec["task"].rpartition("/")
    solver = spec.get("solver")
    config = {k: v for k, v in (spec.get("config") or {}).items() if not _HOUSEKEEPING.fullmatch(k)}
    return Run(
        source,
        spec["model"],
        task,
        variant=solver and solver + label_of(spec.get("solver_args") or {}),
        label=spec.get("run_id"),
        retry=(spec["task_id"], str(spec.get("created"))) if spec.get("task_id") else None,
        is_finished=log.get("status") == "success",
        weights=(spec.get("model_args") or {}) | only(spec, "model_base_url"),
        edition={"package": package},
        task=(spec.get("task_args") or {})
        | only(spec, "task_version")
        | {"dataset": (spec.get("dataset") or {}).get("name")},
        options=(spec.get("model_generate_config") or {})
        | (plan.get("config") or {})
        | config
        | {"steps": [without(step, "params_passed") for step in plan.get("steps") or ()]}
        | {"scorers": [only(one, "name", "options") for one in spec.get("scorers") or ()]}
        | {"dataset": only(spec.get("dataset"), "location")}
        | without(spec, *_NOT_OPTIONS),
    )


def _add_samples(run: Run, samples: Iterable[Json], lone: str, cluster: Any, n_bytes: int) -> int:
    found: list[tuple[object, Json, Json]] = []
    names: dict[str, None] = {}
    for sample in samples:
        cells = {
            "item_hash": _hash(sample.get("input")),
            "run": sample.get("epoch", 1),
            "cluster": (sample.get("metadata") or {}).get(cluster),
            "cost": _cost(sample),
        }
        scores = sample.get("scores") or ({lone: sample["score"]} if sample.get("score") else {})
        values: Json = {}
        for name, score in scores.items():
            value, terms = score["value"], score.get("metadata") or {}
            if "perplexity" in name and terms.get("num_tokens") and "sum_log_probs" in terms:
                # The value is a loss, and the metrics come from these terms.
                run.metrics |= {name: PER_TOKEN, f"{name}_per_seq": _PER_SEQUENCE}
                nats, n_tokens = -terms["sum_log_probs"], terms["num_tokens"]
                values |= {name: (nats, n_tokens), f"{name}_per_seq": nats / n_tokens}
            elif isinstance(value, dict):
                values |= {f"{name}/{key}": _brief(part) for key, part in value.items()}
            else:
                values[name] = _brief(value)
        names |= dict.fromkeys(values)
        found.append((sample["id"], cells, values))
        check_cells(len(found) * len(names), n_bytes, run.source)
    for name in names:
        for item, cells, values in found:
            value, weight = one if isinstance(one := values.get(name), tuple) else (one, None)
            is_odd = (number := _number(value)) is None and value is not None  # Inspect counts 0.
            score = 0 if is_odd else number
            run.add(name, item, score, weight=weight, counted_as_wrong=is_odd or None, **cells)
    return len(found)


def _cost(record: Json) -> float | None:
    costs = [usage.get("total_cost") for usage in (record.get("model_usage") or {}).values()]
    return sum(costs) if costs and None not in costs else None


def _hash(question: Any) -> str | None:
    """Samples are often just numbered, so only their content shows that two are the same."""
    if isinstance(question, list):  # Each message has a random id.
        question = [message["content"] for message in question if message["role"] == "user"]
    return digest(question) if question else None


def _brief(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else str(value)[:100]


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with contextlib.suppress(TypeError, ValueError):
        return number if math.isfinite(number := float(value)) or value != str(value) else None
    return None


FORMAT = Format("Inspect", _recognises, _read)
