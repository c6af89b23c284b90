"""What lm-eval and lighteval log for an item: a score, or the terms of a metric of the corpus."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

from surescore._base.extras import MissingExtraError
from surescore.io._counts import TEXT_METRICS, as_columns, count_classes, count_texts
from surescore.io._run import Run, Score, is_number, warn
from surescore.results import Metric
from surescore.results._known import PER_TOKEN, PER_UNIT, metric_named

_PERPLEXITIES = ("perplexity", "ppl", "word_perplexity", "byte_perplexity")
_RATIOS = dict.fromkeys(_PERPLEXITIES, PER_TOKEN) | {"bits_per_byte": PER_UNIT}
_OF_CLASSES: dict[str, list[Any]] = {"mcc": ["mcc"], "f1": ["f1", "macro_f1", "weighted_f1"]}

# The item, the hash of its content, and what was logged.
Logged = tuple[object, str | None, Any]


def define(run: Run, label: str, higher_is_better: object) -> None:
    name = label.partition(",")[0]
    stated = higher_is_better if isinstance(higher_is_better, bool) else None
    known = TEXT_METRICS[name] if name == "ter" else _RATIOS.get(name)
    run.metrics[label] = known or metric_named(name, stated)


def add_logged(
    run: Run, label: str, logged: Sequence[Logged], reported: object, size: object
) -> None:
    """Add the items of a defined metric, if they give a score. The run scored `size` of them."""
    name, defined = label.partition(",")[0], run.metrics[label]
    values, ours = [value for _, _, value in logged], None
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if name in _RATIOS or not any(_is_pair(name, value) for value in values):
            terms = [_terms(name, value) for value in values]
            if name == "ter":  # A rate for each item, where others log the texts.
                run.metrics[label] = dataclasses.replace(defined, aggregate="mean")
            for (item, content, _), (score, weight) in zip(logged, terms, strict=True):
                run.add(label, item, score, weight=weight, item_hash=content)
            run.check(label, reported, size=size)
            return
        # A task may bring its own function under a usual name. The harness's figure shows which.
        for metric, columns in _corpus_readings(run, name, values):
            run.metrics[label] = metric
            run.scores[label] = [
                Score(str(item), item_hash=content, **{key: columns[key][i] for key in columns})
                for i, (item, content, _) in enumerate(logged)
            ]
            if not is_number(reported) or run.agrees(label, reported):
                return
            ours = run.figure(label) if ours is None else ours
    run.scores.pop(label, None)
    run.metrics[label] = defined
    outcome = "only the harness's total is used" if is_number(reported) else "it is left out"
    problem = "cannot be computed from the items"
    if ours is not None:
        problem = f"is given as {reported:.6g}, but its usual definition gives {ours:.6g}"
    warn(f"{run.source}: {label} {problem}, so {outcome}")


def _is_pair(name: str, value: object) -> bool:
    """Any other list is a checklist, such as the instructions that an answer followed."""
    if not isinstance(value, list):
        return False
    is_checklist = bool(value) and all(isinstance(one, bool) for one in value)
    return not is_checklist or any(word in name for word in _OF_CLASSES)


def _terms(name: str, value: Any) -> tuple[float | None, float | None]:
    if value is None:
        return None, None
    if name in _RATIOS:
        logprob, size = value if isinstance(value, list) else (value, 1)
        return -float(logprob) / (math.log(2) if name == "bits_per_byte" else 1), float(size)
    if isinstance(value, list):
        return sum(value) / len(value), len(value)
    return float(value), None


def _corpus_readings(
    run: Run, name: str, pairs: list[Any]
) -> Iterator[tuple[Metric, dict[str, list[Any]]]]:
    """Each pair is what was wanted, and what the model gave."""
    wanted, given = zip(*pairs, strict=True)
    if metric := TEXT_METRICS.get(name):
        references = [[one] if isinstance(one, str) else list(one) for one in wanted]
        texts = [one if isinstance(one, str) else one[0] for one in given]
        try:
            yield metric, as_columns(metric, count_texts(name, texts, references))
        except MissingExtraError as error:
            warn(f"{run.source}: {error}")
    for word, aggregates in _OF_CLASSES.items():
        if word in name:
            counts = count_classes(wanted, given)
            named = [one for one in aggregates[1:] if one.removesuffix("_f1") in name]
            for aggregate in named or aggregates:
                if aggregate != "f1" or counts.shape[1] == 6:
                    metric = Metric(aggregate=aggregate)
                    yield metric, as_columns(metric, counts)
