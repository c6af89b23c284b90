"""Language models as contestants."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._base.checks import Bounds
from surescore._base.errors import InputError
from surescore.racing._contestants import (
    ChangedError,
    Contestant,
    ItemPool,
    described,
    digest,
    is_function,
)
from surescore.scoring._engine import run_requests
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._requests import TOKEN_SCORE
from surescore.scoring._scorer import Scorer

_WHAT_MATTERS = (
    "model weights",
    "task, prompt or tokenizer",
    "dtype",
    "server",
    "served_as",
    "grading",
)
_N_SAMPLED = 3


def of_models(
    models: Mapping[str, Any],
    task: LoadedTask,
    metric: str | None,
    bounds: Bounds | None,
    options: dict[str, Any],
) -> tuple[ItemPool, dict[str, Contestant]]:
    if functions := [name for name, one in models.items() if is_function(one)]:
        raise InputError(
            f"{functions[0]} is a function among models. Race one kind; a function can call score"
        )
    if options.get("reference") is not None:
        raise InputError("a race takes no reference. Enter that model as a contestant")
    name, kind = task.metric(metric)
    kind = kind if bounds is None else replace(kind, bounds=bounds)
    ids, clusters = task.labels()
    pool = ItemPool(ids, clusters, name, kind, lambda: iter([digest([ids, name, described(kind)])]))

    options = options | {"drafts": {}}

    def contestant(label: str) -> Contestant:
        scorer = Scorer(models[label], name=label, **options)
        identity = functools.partial(identity_of, scorer, task)
        return Contestant(lambda at: scorer.score(task, at.tolist()), identity)

    return pool, {one: contestant(one) for one in models}


def identity_of(scorer: Scorer, task: LoadedTask, saved: dict[str, Any] | None) -> dict[str, Any]:
    own = scorer.identity(task)
    if grading := task.settings.get("generation"):
        own["grading"] = digest(grading)
    if saved and any(saved.get(key) != own.get(key) for key in _WHAT_MATTERS):
        raise ChangedError
    if not (server := scorer.server) or task.only_writes:
        return own
    # A server shows its weights only in its scores, so some of those are kept to know it by.
    first = task.select(range(min(_N_SAMPLED, len(task))))
    requests = next(scorer.encode(first)[1]).requests[:_N_SAMPLED]
    if saved and (sample := saved.get("sample")):
        with server.running(requests):
            scores = [np.array([(x, False) for x in one], TOKEN_SCORE) for one in sample]
            server.require_same(requests, scores)
        return saved
    scores = run_requests(server, requests)
    return own | {"sample": [np.fmax(one["logprob"], -9999).tolist() for one in scores]}
