"""The scores that a race has gathered, and the journal that lets it go on after a stop."""

import contextlib
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Indices, divide
from surescore._base.errors import InputError
from surescore._panel import sum_by, terms
from surescore.racing._contestants import ChangedError, Contestant, ItemPool
from surescore.results import Results
from surescore.scoring._journal import Journal
from surescore.scoring._table import joined

_MOST_UNSAVED = 64
_CHOOSE = "Choose another output"
# A contestant with so many failures among its latest items, in enough clusters, stops the race.
_LATEST, _FAILURES, _CLUSTERS = 100, 90, 3


class GatheredScores:
    """`totals` and `weights` are ``[models, items]``, with no weight where there is no score."""

    def __init__(
        self,
        pool: ItemPool,
        contestants: Mapping[str, Contestant],
        output: Path | None,
        kind: str = "race",
    ):
        self._kind = kind
        self._pool, self._contestants = pool, dict(contestants)
        self.names = list(contestants)
        self.totals, self.weights = np.zeros((2, len(self.names), len(pool.items)))
        self.is_given = np.zeros(self.totals.shape, bool)
        self.is_weighted = pool.metric.aggregate == "ratio"
        self._keys = ["item", *["benchmark"] * bool(pool.benchmarks)]
        keys = zip(pool.items, *filter(None, [pool.benchmarks]), strict=True)
        self._place = {key: index for index, key in enumerate(keys)}
        self._latest = [deque[int](maxlen=_LATEST) for _ in self.names]
        self._parts: list[Results] = []
        self._items: str | None = None
        self._identities: dict[str, Any] = {}
        self._journal, self._open = None, contextlib.ExitStack()
        if output is not None:
            with contextlib.ExitStack() as stack:
                self._journal = stack.enter_context(Journal.beside(output, {"kind": self._kind}))
                self._resume(self._journal.tables(), output)
                self._open = stack.pop_all()

    def gather(self, model: int, items: Indices) -> None:
        """Have a model score those of the items that it has no score for yet."""
        name, size = self.names[model], _MOST_UNSAVED if self._journal else len(items)
        for batch in np.array_split(items, -(-len(items) // size)):
            if len(new := batch[~self.is_given[model, batch]]):
                found = self._contestants[name].score(new)
                self._add(model, found.to_arrow())
                self._parts.append(found)
                if self._journal:
                    self._journal.append(Results(found.to_arrow(), provenance=self._record([name])))
            self._latest[model].extend(batch.tolist())
            self._require_alive(model)

    def release(self, model: int) -> None:
        del self._contestants[self.names[model]]

    def results(self) -> Results:
        """An item that was tried again has only its last rows."""
        keys = ["model", *self._keys]
        numbered = [
            one.to_arrow().select(keys).append_column("part", pa.repeat(number, len(one)))
            for number, one in enumerate(self._parts)
        ]
        rows = pa.concat_tables(numbered)
        rows = rows.append_column("row", pa.array(np.arange(len(rows))))
        last = rows.group_by(keys).aggregate([("part", "max")])
        kept = rows.join(last, keys).filter(pc.field("part") == pc.field("part_max"))["row"].sort()
        found = joined(self._parts)
        table = found.to_arrow().replace_schema_metadata().take(kept)
        self._parts = [Results(table, metrics=found.metrics, provenance=found.provenance)]
        return Results(self._parts[0].to_arrow(), provenance=self._record(self._identities))

    def save(self) -> None:
        """Write the output, and give it up to any other race."""
        with self._open:
            if self._journal and self._parts:
                self._journal.finish(self.results())

    def _record(self, names: Iterable[str]) -> dict[str, Any]:
        models = [[name, self._identities[name]] for name in names]
        return {self._kind: {"items": self._items, "models": models}}

    def _require_alive(self, model: int) -> None:
        """A model with no scores is never dropped, so its rivals would pay for every item."""
        failed = [at for at in self._latest[model] if not self.weights[model, at]]
        labels = self._pool.clusters
        n_clusters = len({labels[at] or at for at in failed}) if labels else len(failed)
        if len(failed) >= _FAILURES and n_clusters >= _CLUSTERS:
            raise InputError(
                f"{self.names[model]} failed on {len(failed)} of its last "
                f"{len(self._latest[model])} items, so the race has stopped. Once it is mended, a "
                "race with the same output goes on, and tries those items again"
            )

    def _add(self, model: int, rows: pa.Table) -> None:
        if "metric" in rows.column_names:
            rows = rows.filter(pc.equal(rows["metric"], self._pool.metric_name))
        keys = zip(*(rows[name].to_pylist() for name in self._keys), strict=True)
        places = np.array([self._place[key] for key in keys], np.intp)
        is_scored = rows["score"].is_valid()
        totals, weights = terms(rows.filter(is_scored), self._pool.metric)
        self.is_given[model, places] = True
        self.is_weighted |= bool((weights != 1).any())
        # An item's variants are averaged.
        items, item = np.unique(places[np.asarray(is_scored)], return_inverse=True)
        for grid, values in ((self.totals, totals), (self.weights, weights)):
            grid[model, items] = divide(sum_by(item, values), np.bincount(item))

    def _resume(self, tables: list[Results], output: Path) -> None:
        saved: dict[str, Any] = {}
        self._items = next(digests := self._pool.digests())
        known = {self._items}
        for table in tables:
            records = table.provenance
            race = next((one[self._kind] for one in records if self._kind in one), None)
            if not isinstance(race, dict) or not race.get("items"):
                raise InputError(f"{output} exists, and a {self._kind} did not write it. {_CHOOSE}")
            known.update(() if race["items"] in known else digests)
            if race["items"] not in known:
                raise InputError(
                    f"{output} is from a {self._kind} with other items or bounds. {_CHOOSE}"
                )
            saved |= dict(race["models"])
            rows, own = (
                table.to_arrow().replace_schema_metadata(),
                [r for r in records if self._kind not in r],
            )
            self._parts.append(Results(rows, metrics=table.metrics, provenance=own))
        for name, one in self._contestants.items():
            try:
                saved[name] = one.identity(saved.get(name))
            except ChangedError:
                problem = f"{output} is from a {self._kind} with another model named {name!r}"
                raise InputError(f"{problem}. {_CHOOSE}") from None
        self._identities = saved
        if self._parts:
            rows = self.results().to_arrow()
            for model, name in enumerate(self.names):
                self._add(model, rows.filter(pc.equal(rows["model"], name)))
        self.is_given = self.weights > 0  # What failed is tried again.
