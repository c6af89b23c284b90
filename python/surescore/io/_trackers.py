"""Tables of runs from Weights & Biases and MLflow: a model to a row, and only its totals."""

import re
from collections import Counter
from collections.abc import Mapping

from surescore._base.files import Sheet, UnknownContentError
from surescore.io._headers import how_to_map, quote_headers
from surescore.io._long import naming_rows
from surescore.io._run import Run, warn
from surescore.io._wide import as_scores
from surescore.results._known import ends_in_metric

_WANDB = {"State", "Created", "Runtime", "End Time", "ID", "Tags", "Notes", "User", "Sweep"}
_MLFLOW = ({"Run ID", "Start Time"}, {"Run ID", "Source Type"}, {"run_id", "artifact_uri"})
_SPLIT = re.compile(r"(?i)(|train\w*|eval\w*|val\w*|dev|test|best|final|summary|metrics)")
TRACKER_HEADERS = ("Name", "Runtime", "Created", "Start Time", "Source Type")


def tracker_of(headers: list[str]) -> str | None:
    if any(names <= set(headers) for names in _MLFLOW):
        return "MLflow"
    is_wandb = len(known := _WANDB.intersection(headers)) > 1 and known & {"Created", "Runtime"}
    return "Weights & Biases" if "Name" in headers and is_wandb else None


def read_runs(sheet: Sheet, columns: Mapping[str, str]) -> list[Run]:
    """Settings stand among the results, so a column is a score only if its name says so."""
    table, headers = sheet.table, sheet.table.column_names
    wanted = [h for h in headers if h.startswith("metrics.") or ends_in_metric(h.split("/")[-1])]
    wanted = [h for h in wanted if not h.startswith(("params.", "tags."))]
    if "score" in columns:
        wanted = [h for h in headers if h == columns["score"]]
    wanted.sort(key=lambda h: (not ends_in_metric(h), not re.search("val|test", h.lower())))
    with naming_rows(sheet):
        scores = {h: cells for h in wanted if (cells := as_scores(table[h], h)) is not None}
        if not scores:
            raise UnknownContentError(
                f"no score among the runs' columns {quote_headers(headers)}. {how_to_map('score')}"
            )
    # lm-eval logs "arc_easy/acc", and a trainer "eval/loss".
    places = {h: h.removeprefix("metrics.").rpartition("/")[::2] for h in scores}
    named = {h: place for h, place in places.items() if not _SPLIT.fullmatch(place[0])}
    places = named or {h: ("", h.removeprefix("metrics.")) for h in scores}
    warn(f"{sheet.source} was read as a table of runs, whose scores are {quote_headers([*places])}")
    rows, runs = sheet.to_python(table), list[Run]()
    title = columns.get("model", "Name" if "Name" in headers else "tags.mlflow.runName")
    counts = Counter(str(row.get(title)) for row in rows)
    for index, row in enumerate(rows):
        if not (name := row.get(title)) or (counts[str(name)] > 1 and "model" not in columns):
            own_id = row.get("ID") or row.get("Run ID") or row.get("run_id") or index + 1
            name = f"{name or 'run'} ({own_id!s:.8})"
        own = {place: Run(sheet.source, name, place) for place, _ in places.values()}
        for header, (place, metric) in places.items():
            error = str(row.get(f"{header}_stderr"))
            stderr = float(error) if re.fullmatch(r"\d*\.?\d+(e-\d+)?", error) else None
            own[place].add_total(metric, scores[header][index].as_py(), stderr, None)
        runs += own.values()
    return runs
