"""From the scores of a task's tokens to its table of results."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import surescore
from surescore.results import Results
from surescore.results._table import stack
from surescore.scoring._asking import Response
from surescore.scoring._entries import Entries, Entry, digest_chunks
from surescore.scoring._grading import Graded, majority
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._metrics import (
    REFERENCE_METRICS,
    Measures,
    measure_divergence,
)
from surescore.scoring._requests import NO_TOKENS, TokenScores, as_tokens, has_nan

_NOTICES = {
    "truncated": "lost the start of their context to the limit of {limit} tokens",
    "windowed": "are longer than the limit of {limit} tokens, and were scored in windows",
    "skipped": "do not fit the limit of {limit} tokens, and have no score",
    "empty": "have no score, because their response is empty",
    "merged": "have a token that spans context and continuation; it is scored with the latter",
    "double_spaced": "have a context that ends in a space, and then a space as the delimiter",
    "failed": "have no score, because the model gave NaN or they have no tokens or grade",
    "cut_off": "were cut off by max_new_tokens, and graded as they stood",
}


class TableBuilder:
    """Gathers one model's rows on one task, a chunk at a time, and keeps no tokens."""

    def __init__(
        self, task: LoadedTask, *, model: str, step: int | None, is_paired: bool, per_token: bool
    ) -> None:
        self._task, self._labels = task, {"model": model, "step": step}
        self._is_paired, self._per_token = is_paired, per_token
        metrics = [*task.metrics, *(REFERENCE_METRICS if is_paired else ())]
        self._blocks: dict[str, list[pa.Table]] = {metric: [] for metric in metrics}
        self._counts: Counter[str] = Counter()
        self._digest, self._n_entries = hashlib.sha256(), 0

    def add(
        self,
        chunk: Entries,
        scores: Sequence[TokenScores],
        responses: Sequence[Response] = (),
        along: Sequence[TokenScores] = (),
    ) -> None:
        """`along` has the paired scores of the reference's response to each ask."""
        entries = chunk.entries
        graded = [
            self._grade(entry, responses[entry.asked])
            if entry.asked
            else Graded(self._measure(entry, scores[entry.span]))
            for entry in entries
        ]
        measures = [dict(one.measures) for one in graded]
        self._counts.update(chunk.counts, unscored=sum(not found for found in measures))
        paired = [
            self._paired(entry, scores, along) if found else None
            for entry, found in zip(entries, measures, strict=True)
        ]
        for found, tokens in zip(measures, paired, strict=True):
            found |= {} if tokens is None else measure_divergence(tokens)
        written = self._responses(entries, responses) if chunk.asks else {}
        self._n_entries += len(entries)
        digest_chunks([chunk], self._digest)
        items = [entry.item for entry in entries]
        labels = _filled(
            {
                "model": [self._labels["model"]] * len(items),
                "benchmark": [item.benchmark or self._task.name for item in items],
                "item": [item.id for item in items],
                "variant": [entry.variant for entry in entries],
                "cluster": [item.cluster for item in items],
                "group": [item.group for item in items],
                "step": [self._labels["step"]] * len(items),
                "item_hash": [item.content_hash for item in items],
                "truncated": [entry.n_dropped for entry in entries],
            }
        )
        own = self._task.own_columns(items)
        own = {f"task_{name}" if name in written else name: one for name, one in own.items()}
        for number, (metric, blocks) in enumerate(self._blocks.items()):
            is_vote = metric == self._task.vote
            scored = self._votes(entries, graded) if is_vote else measures
            cells = [
                _weighted(one.get(metric), item.weight)
                for one, item in zip(scored, items, strict=True)
            ]
            values, weights = zip(*cells, strict=True)
            columns = labels | _filled({"metric": [metric] * len(items), "weight": weights})
            if not is_vote:
                columns |= {"run": written["run"]} if "run" in written else {}
                columns |= {} if metric in REFERENCE_METRICS else written
            if self._per_token and not number:
                columns |= _filled(self._tokens(chunk, scores, responses))
            if self._per_token and metric == "kl":
                columns |= _filled(
                    {"token_kl": [t if t is None else t["kl"].copy() for t in paired]}
                )
            block = pa.table(columns | {"score": pa.array(values, pa.float64())} | own)
            if is_vote:
                block = block.filter(pa.array([bool(e.asked) and not e.attempt for e in entries]))
            elif self._task.has_mixed_metrics:
                block = block.filter(pa.array([metric in one or not one for one in measures]))
            blocks.append(block)

    def results(self, model: Mapping[str, Any], settings: Mapping[str, Any]) -> Results:
        """Return the table. Its record has a warning for items that need care."""
        task, found = self._task, self._counts
        counts = {name: found[name] for name in _NOTICES}
        if "generation" not in task.settings:
            del counts["cut_off"]
        counts["failed"] = found["unscored"] - found["skipped"] - found["empty"]
        notices = _count_notices(counts, self._n_entries, settings)
        notices = [f"{task.name}: {notice}" for notice in (*notices, *task.notices())]
        provenance = {
            "surescore": surescore.__version__,
            "model": dict(model),
            "step": self._labels["step"],
            "task": task.settings | {"tokens_sha256": self._digest.hexdigest()},
            "settings": dict(settings),
            "counts": counts,
            "warnings": notices,
        }
        table = stack([block for blocks in self._blocks.values() for block in blocks])
        return Results(table, metrics=task.definitions, provenance=provenance)

    def _measure(self, entry: Entry, scores: Sequence[TokenScores]) -> Measures:
        if not scores or any(map(has_nan, scores)):
            return {}
        return self._task.measure(entry.item, entry.targets, scores)

    def _grade(self, entry: Entry, responses: Sequence[Response]) -> Graded:
        texts = [one.text for one in responses if one.text is not None]
        if not texts or len(texts) < len(responses):
            return Graded({})
        self._counts["cut_off"] += any(one.is_cut_off for one in responses)
        return self._task.grade(entry.item, texts)

    def _votes(self, entries: Sequence[Entry], graded: Sequence[Graded]) -> list[Measures]:
        """Give the majority's score to each item's first attempt, which the others follow."""
        task, found = self._task, list[Measures]()
        for at, entry in enumerate(entries):
            attempts = graded[at : at + task.attempts] if not entry.attempt else []
            score = majority(attempts, task.metrics[0])
            found.append({} if score is None else {str(task.vote): (score, None)})
        return found

    def _paired(
        self, entry: Entry, scores: Sequence[TokenScores], along: Sequence[TokenScores]
    ) -> TokenScores | None:
        """Return the tokens on which the model is held against the reference."""
        parts = along[entry.asked] if entry.asked else scores[entry.span]
        parts = parts[: len(entry.targets)] if self._task.pmi else parts
        return np.concatenate(parts) if self._is_paired and any(len(one) for one in parts) else None

    def _responses(
        self, entries: Sequence[Entry], responses: Sequence[Response]
    ) -> dict[str, pa.Array]:
        nothing = Response(None, [], None, False)
        firsts = [next(iter(responses[one.asked or slice(0)]), nothing) for one in entries]
        found = {
            "response": pa.array([one.text for one in firsts], pa.string()),
            "response_tokens": pa.array([one.n_tokens for one in firsts], pa.int64()),
            "cut_off": pa.array(
                [None if r.text is None else r.is_cut_off for r in firsts], pa.bool_()
            ),
        }
        runs = pa.array([str(entry.attempt + 1) for entry in entries])
        return found | ({"run": runs} if self._task.attempts > 1 else {})

    def _tokens(
        self, chunk: Entries, scores: Sequence[TokenScores], responses: Sequence[Response]
    ) -> dict[str, list[Any]]:
        """Each item's scored tokens, or those of its right choice, and every choice's total."""
        rows: list[tuple[Any, Any, Any]] = []
        for entry in chunk.entries:
            if entry.asked:
                written = (one.tokens for one in responses[entry.asked][:1])
                rows.append((as_tokens(NO_TOKENS, *written), None, None))
                continue
            indices = range(entry.span.start, entry.span.stop)
            totals = None
            if self._task.kind in ("multiple_choice", "preference"):
                totals = [scores[i]["logprob"].sum() for i in indices]
                if (right := self._task.right_choice(entry.item)) is not None:
                    totals = totals[: len(entry.targets)]
                    indices = indices[right : right + 1]
            ids = as_tokens(NO_TOKENS, *(chunk.requests[i].targets for i in indices))
            logprobs = np.concatenate([np.empty(0), *(scores[i]["logprob"] for i in indices)])
            rows.append((ids, logprobs, totals))
        names = ("token_ids", "token_logprobs", "choice_logprobs")
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def joined(parts: Sequence[Results]) -> Results:
    """Stack batches of one task's items, with one record for each model."""
    found, records = Results.concat(parts), dict[str, dict[str, Any]]()
    for record in found.provenance:
        if (first := records.setdefault(str(record.get("model")), record)) is not record:
            task = first["task"]
            task["n_items"] += record["task"]["n_items"]
            counts = {name: n + record["counts"][name] for name, n in first["counts"].items()}
            n_entries = task["n_items"] * max(len(task.get("formats") or ()), 1)
            n_entries *= task.get("generation", {}).get("attempts", 1)
            notices = _count_notices(counts, n_entries, first["settings"])
            first.update(counts=counts, warnings=[f"{task['name']}: {one}" for one in notices])
    table = found.to_arrow().replace_schema_metadata()
    return Results(table, metrics=found.metrics, provenance=records.values())


def _count_notices(counts: Mapping[str, int], total: int, settings: Mapping[str, Any]) -> list[str]:
    return [
        f"{count:,} of {total:,} {'responses' if 'cut_off' in counts else 'items'} "
        + _NOTICES[name].format(limit=settings["max_length"])
        for name, count in counts.items()
        if count
    ]


def _weighted(
    measure: tuple[float, float | None] | None, weight: float | None
) -> tuple[float | None, float | None]:
    """Return a row's score and weight. An item's weight multiplies both terms of a ratio."""
    if weight is None or measure is None:
        return measure or (None, None)
    score, size = measure
    return (score, weight) if size is None else (score * weight, size * weight)


def _filled(columns: Mapping[str, Sequence[Any]]) -> dict[str, pa.Array]:
    return {
        name: pa.array(cells)
        for name, cells in columns.items()
        if any(cell is not None for cell in cells)
    }
