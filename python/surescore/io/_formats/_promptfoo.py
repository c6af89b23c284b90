"""promptfoo's output, as JSON or JSON Lines: a result for each provider, prompt and test."""

import json
from collections import Counter
from textwrap import shorten
from typing import Any

from surescore._base.files import Content
from surescore.io._run import Format, Json, Reading, Run, only
from surescore.io._settings import digest

_METRIC, _ERROR = "passed", 2
_COUNTS = ("testPassCount", "testFailCount", "testErrorCount")


def _recognises(content: Content) -> bool:
    names = set(content.first)
    return {"evalId", "results"} <= names or {"promptIdx", "testIdx", "success"} <= names


def _read(content: Content, reading: Reading) -> list[Run]:
    first, config = content.first, content.first.get("config") or {}
    output = (
        dict(first["results"].items()) if "results" in first else {"results": content.records()}
    )
    runs: dict[Any, Run] = {}
    attempts = Counter[tuple[Run, str]]()
    for row in output["results"]:
        provider, prompt = row["provider"], row["prompt"].get("label") or ""
        if (column := row.get("promptIdx", (provider["id"], prompt))) not in runs:
            runs[column] = Run(
                content.source,
                provider.get("label") or provider["id"],
                config.get("description") or "promptfoo",
                variant=prompt
                if len(prompt) < 50
                else f"{shorten(prompt, 40)} #{digest(prompt)[:8]}",
                label=first.get("evalId"),
                options={"id": provider["id"]},
            )
        run, item = runs[column], _item(row)
        attempts[run, item] += 1
        cells = {"run": attempts[run, item], "cost": row.get("cost")}
        run.add_pass(_METRIC, item, row["success"], row.get("failureReason") != _ERROR, **cells)
        for name, score in (only(row, "score") | (row.get("namedScores") or {})).items():
            run.add(name, item, score, **cells)
    listed, n_seen = config.get("providers"), Counter[object]()
    listed = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    for run in (ordered := [runs[column] for column in sorted(runs)]):
        # One provider may be listed several times, each with its own settings.
        own = [one for one in listed if (one.get("label") or one.get("id")) == run.model]
        copy = n_seen[run.model, run.variant]
        n_seen[run.model, run.variant] += 1
        run.options |= (own[copy].get("config") or {}) if own[copy:] else {"copy": copy or None}
    for column, prompt in enumerate(output.get("prompts") or ()):
        counts = [(prompt.get("metrics") or {}).get(name, 0) for name in _COUNTS]
        if column in runs and sum(counts):
            runs[column].check(_METRIC, counts[0] / sum(counts), size=sum(counts))
    if len({run.variant for run in runs.values()}) == 1:
        for run in runs.values():
            run.task, run.variant = {"prompt": run.variant}, None
    return ordered


def _item(row: Json) -> str:
    """A repeat of a test has a new number, so only its content identifies it."""
    test = row.get("testCase") or {}
    checks = [only(one, "type", "value") for one in test.get("assert") or ()]
    content = [test.get("vars") or row.get("vars") or row.get("testIdx"), checks]
    return (
        f"{test.get('description') or 'test'} #{digest(json.dumps(content, sort_keys=True))[:12]}"
    )


FORMAT = Format("promptfoo", _recognises, _read)
