"""Tables of runs from Weights & Biases and MLflow: a model to a row, and only its totals."""

import re
from collections import Counter
from collections.abc import Mapping

from surescore._base.files import Sheet, UnknownContentError, normalise_name, to_table
from surescore.io._headers import how_to_map, quote_headers
from surescore.io._run import warn
from surescore.io._wide import as_scores
from surescore.results._known import ends_in_metric

_WANDB = ("created runtime", "name state runtime", "name state created")
_MLFLOW = ("runid starttime duration", "runid sourcetype", "runid artifacturi")
_SPLIT = re.compile(r"(?i)(|train\w*|eval\w*|val\w*|dev|test|best|final|summary|metrics)")
TRACKER_HEADERS = ("Name", "Runtime", "Created", "Start Time", "Source Type")


def from_runs(sheet: Sheet, columns: Mapping[str, str]) -> Sheet | None:
    """Make a long table of totals, or return None if it is no table of runs."""
    table, headers = sheet.table, sheet.table.column_names
    named = {normalise_name(header): header for header in headers}
    is_runs = any({*one.split()} <= {*named} for one in _WANDB + _MLFLOW)
    if not is_runs or "item" in {*named, *columns}:
        return None
    # Settings stand among the results, so a column is a score only if its name says so.
    wanted = [h for h in headers if h.startswith("metrics.") or ends_in_metric(h.split("/")[-1])]
    wanted = [h for h in wanted if not h.startswith(("params.", "tags."))]
    wanted = [h for h in headers if h == columns["score"]] if "score" in columns else wanted
    wanted.sort(key=lambda h: (not ends_in_metric(h), not re.search("val|test", h.lower())))
    scores = {h: cells for h in wanted if (cells := as_scores(table[h], h)) is not None}
    if not scores:
        raise UnknownContentError(f"no score among {quote_headers(headers)}. {how_to_map('score')}")
    # lm-eval logs "arc_easy/acc", and a trainer "eval/loss".
    places = {h: h.removeprefix("metrics.").rpartition("/")[::2] for h in scores}
    places = {h: place for h, place in places.items() if not _SPLIT.fullmatch(place[0])}
    places = places or {h: ("", h.removeprefix("metrics.")) for h in scores}
    warn(f"{sheet.source} was read as a table of runs, whose scores are {quote_headers([*places])}")
    title = columns.get("model") or named.get("name", "tags.mlflow.runName")
    rows, totals = sheet.to_python(table), []
    counts = Counter(str(row.get(title)) for row in rows)
    for index, row in enumerate(rows):
        if not (name := row.get(title)) or (counts[str(name)] > 1 and "model" not in columns):
            name = f"{name or 'run'} ({row.get(named.get('runid', 'ID')) or index + 1!s:.8})"
        for header, (benchmark, metric) in places.items():
            if (score := scores[header][index].as_py()) is not None:
                cells = {"benchmark": benchmark, "metric": metric, "score": score}
                cells |= {"run": index + 1} if "model" in columns else {}  # Those may repeat.
                totals.append({"model": name, **cells, "stderr": row.get(f"{header}_stderr")})
    return Sheet(to_table(totals, sheet.source), sheet.source)
