"""The checkpoints of one training run, and the file that keeps them beside any other run's."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import InputError
from surescore._base.secrets import without_secrets
from surescore._panel import with_column
from surescore.results import Results
from surescore.results._columns import EARLIER_ATTEMPT
from surescore.results._table import stack
from surescore.scoring._journal import Journal, journal_of, read_output

_PATIENCE = 120  # Seconds. A writer holds the file only while it saves.


class History:
    """`checkpoints` has the newest attempt at each step, and under None the reference's scores.

    Without a `name`, the output gives one.
    """

    def __init__(self, output: Path | None, name: str | None, benchmark: str) -> None:
        self._output, self._is_named = output, name is not None
        self.name: str | None = without_secrets(name)
        self.checkpoints: dict[int | None, Results] = {}
        self._stored: Results | None = None
        self._stamp: object = None
        if output is None:
            return
        # Every rank reads the file, so none takes the lock unless a save was cut short.
        self._stamp, tables = _stamp_of(output), read_output(output)
        if journal_of(output).exists():
            with self._claim(output) as journal:
                self._stamp, tables = _stamp_of(output), journal.tables()
        if name is None:  # A file that was moved keeps the name that it began with.
            place = Path(os.path.abspath(output))  # noqa: PTH100
            usual = place.parent.name + f"/{place.stem}" * (place.stem != benchmark)
            records = (record for table in tables for record in table.provenance)
            self.name = next((r["run"] for r in records if r.get("is_named") is False), usual)
        self._load(tables, output)
        if self._stored is not None:
            rows = self._stored.to_arrow().replace_schema_metadata()
            if EARLIER_ATTEMPT in rows.column_names:
                rows = rows.filter(rows[EARLIER_ATTEMPT].is_null()).drop_columns(EARLIER_ATTEMPT)
            newest: dict[int | None, list[dict[str, Any]]] = {}
            for record in self._own_records():
                if not record.get(EARLIER_ATTEMPT):
                    newest.setdefault(record["step"], []).append(record)
            for step, records in newest.items():
                own = rows.filter(pc.field("model") == self.model_at(step))
                found = Results(own, metrics=self._stored.metrics, provenance=records)
                self.checkpoints[step] = found

    def model_at(self, step: int | None) -> str:
        label = "reference" if step is None else f"step {step}"
        return f"{self.name} {label}" if self.name else label

    def record(self, step: int | None, results: Results, *, is_writer: bool) -> None:
        results = self._labelled(results)
        if self._output is not None and is_writer:
            self._save(results, self._output)
        self.checkpoints[step] = results

    def _save(self, results: Results, output: Path) -> None:
        with self._claim(output) as journal:
            if journal.has_work or self._stamp != _stamp_of(output):
                known, stored = self._own_records(), self._stored
                self._load(journal.tables(), output)
                if self._own_records() != known:
                    self._stored, self._stamp = stored, None
                    raise InputError(
                        f"another run named {self.name!r} has changed {output} meanwhile. "
                        "Give each run its own output, or its own name"
                    )
            self._stamp = None  # Until the output has it too.
            journal.append(results)
            journal.finish(self._add(results))
            self._stamp = _stamp_of(output)

    def _claim(self, output: Path) -> Journal:
        return Journal.beside(output, {"kind": "evaluator"}, _PATIENCE)

    def _own_records(self) -> list[dict[str, Any]]:
        records = self._stored.provenance if self._stored is not None else []
        return [record for record in records if record["run"] == self.name]

    def _load(self, tables: list[Results], output: Path) -> None:
        self._stored = None
        for table in tables:
            records = table.provenance
            if not records or any(r.get("step") is None and "run" not in r for r in records):
                raise InputError(
                    f"{output} exists, and an Evaluator did not write it. Choose another output"
                )
            self._add(table if "run" in records[0] else self._labelled(table))

    def _labelled(self, results: Results) -> Results:
        """Give the run's name to new scores, or to those of a file from before runs had names."""
        rows = results.to_arrow().replace_schema_metadata()
        if "step" in rows.column_names:
            names = pa.array(map(self.model_at, rows["step"].to_pylist()))
            rows = with_column(rows, "model", names)
        label = {"run": self.name, "is_named": self._is_named}
        records = [record | label for record in results.provenance]
        return Results(rows, metrics=results.metrics, provenance=records)

    def _add(self, new: Results) -> Results:
        """Store a checkpoint. What was stored for its step becomes an earlier attempt."""
        if self._stored is None:
            self._stored = new
            return new
        rows, records = self._stored.to_arrow().replace_schema_metadata(), self._stored.provenance
        own = new.provenance[0]
        if same := [r for r in records if (r["run"], r["step"]) == (own["run"], own["step"])]:
            number = 1 + max(record.get(EARLIER_ATTEMPT, 0) for record in same)
            for record in same:
                record.setdefault(EARLIER_ATTEMPT, number)
            is_same = pc.equal(rows["model"], new.to_arrow()["model"][0])
            marks = pc.if_else(is_same, number, None)
            if EARLIER_ATTEMPT in rows.column_names:
                marks = pc.coalesce(rows[EARLIER_ATTEMPT], marks)
            rows = with_column(rows, EARLIER_ATTEMPT, marks)
        rows = stack([rows, new.to_arrow().replace_schema_metadata()])
        metrics = self._stored.metrics | new.metrics
        self._stored = Results(rows, metrics=metrics, provenance=records + new.provenance)
        return self._stored


def _stamp_of(path: Path) -> object:
    """Every save replaces the file, so this changes with each."""
    found = path.stat() if path.exists() else None
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else "absent"
