"""The Results table."""

import dataclasses
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore._base.files import replacing
from surescore._base.secrets import without_secrets
from surescore.results import _metadata
from surescore.results._columns import EARLIER_ATTEMPT, check_weights, fits, standardise
from surescore.results._known import metric_named
from surescore.results._meaning import Meaning, settle
from surescore.results._metadata import METADATA_KEY
from surescore.results._metric import DEFAULT_METRIC, Metric, merged

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """An immutable long table with one score per row.

    Parameters
    ----------
    table
        An Arrow table, or what ``pyarrow.table`` accepts, such as a dict of columns. It needs
        ``model``, ``item`` and ``score``. A null or NaN score is an item that failed to run. The
        first metric of a benchmark is its primary one.
    metrics
        The definitions, by name. A metric without one is a mean. Its direction follows from its
        name if that is a known one, such as ``wer`` or ``loss``, and is otherwise assumed. If the
        table has no ``metric`` column, a single definition names all of its rows.
    provenance
        JSON data on how the scores were made: one record, or one for each source. Secrets, such as
        API keys, are taken out of it, and out of the names of models, variants and benchmarks.

    Examples
    --------
    >>> surescore.Results({"model": ["a", "b"], "item": ["x", "x"], "score": [1, 0]})
    Results(rows=2, items=1, models=['a', 'b'])
    """

    def __init__(
        self,
        table: Any,
        *,
        metrics: Mapping[str, Metric] | None = None,
        provenance: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        table = as_table(table)
        stored = (table.schema.metadata or {}).get(METADATA_KEY.encode())
        definitions, records = _metadata.decode(stored) if stored else ({}, [])
        for name, metric in (metrics or {}).items():
            if not isinstance(metric, Metric):
                raise InputError(f"metrics[{name!r}] must be a Metric, not {metric!r}")
            definitions[name] = metric
        if provenance is not None:
            records += map(dict, [provenance] if isinstance(provenance, Mapping) else provenance)

        table = _name_metrics(standardise(table), list(definitions))
        names = _distinct(table, "metric") if "metric" in table.column_names else [DEFAULT_METRIC]
        self._metrics = {name: definitions.get(name) or metric_named(name) for name in names}
        check_weights(table, self._metrics)
        version = 2 if EARLIER_ATTEMPT in table.column_names else 1
        self._document = _metadata.encode(self._metrics, without_secrets(records), version)
        self._table = table.replace_schema_metadata({METADATA_KEY: self._document})

    @classmethod
    def concat(cls, parts: Iterable["Results"]) -> "Results":
        """Stack tables, keeping every row, column and provenance record.

        Parameters
        ----------
        parts
            The tables. They must agree on what each metric means.

        Returns
        -------
        Results
            Their rows, in order.
        """
        parts = list(parts)
        if not parts:
            raise InputError("there are no results to concatenate")
        if len(parts) == 1:
            return parts[0]
        metrics: dict[str, Metric] = {}
        for part in parts:
            for name, metric in part.metrics.items():
                if (both := merged(metrics.get(name, metric), metric)) is None:
                    raise InputError(
                        f"the metric {name!r} has two definitions: {metrics[name]} and {metric}. "
                        "If one table was saved by an earlier version of surescore, read the "
                        "harness's own files again in its place. Otherwise, give one of the "
                        "metrics another name, or study the tables apart"
                    )
                metrics[name] = both
        for part in parts:  # One source's bounds hold for another only if its scores fit them.
            for name, own in part.metrics.items():
                bounds = metrics[name].bounds
                if bounds and bounds != own.bounds and not fits(part._table, name, own, bounds):
                    metrics[name] = dataclasses.replace(metrics[name], bounds=None)
        return cls(
            stack([part._table.replace_schema_metadata() for part in parts]),
            metrics=metrics,
            provenance=[record for part in parts for record in part.provenance],
        )

    @property
    def metrics(self) -> dict[str, Metric]:
        """The definition of each metric, in order of first appearance."""
        return dict(self._metrics)

    def metric_of(self, benchmark: str | None = None, metric: str | None = None) -> Metric:
        """Say what one benchmark's scores mean, as every study will take them.

        Parameters
        ----------
        benchmark, metric
            By default, the first benchmark, and its first metric.

        Returns
        -------
        Metric
            The definition, with the scale, the bounds and `Metric.totals_only` filled in from the
            metric's name and this benchmark's scores, where it leaves them open.

        Examples
        --------
        >>> surescore.read({"small": [0, 50], "large": [100, 75]}).metric_of().full_mark
        100.0
        """
        for (own, name), meaning in self._meanings.items():
            if benchmark in (None, own) and metric in (None, name):
                return meaning.metric
        raise InputError(f"no scores have the benchmark {benchmark!r} and the metric {metric!r}")

    @cached_property
    def _meanings(self) -> dict[tuple[str, str], Meaning]:
        """Settled once, on first use: most tables are only stacked or written."""
        return settle(self._table, self._metrics)

    @property
    def provenance(self) -> list[dict[str, Any]]:
        """How the scores were made: one record for each source of rows, in order."""
        return _metadata.decode(self._document)[1]

    def to_arrow(self) -> pa.Table:
        """Return the table, without a copy. Its metadata holds the metrics and provenance."""
        return self._table

    def to_pandas(self) -> "pd.DataFrame":
        """Return a data frame. Its ``attrs`` hold the metrics and provenance for `read`."""
        frame = self._table.to_pandas()
        frame.attrs[METADATA_KEY] = self._document
        return frame

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as Parquet.

        Parameters
        ----------
        path
            The file. If the write fails, a file already there is left as it was.
        """
        with replacing(path) as file:
            try:
                pq.write_table(self._table, file, compression="zstd", write_page_checksum=True)
            except pa.ArrowNotImplementedError as error:
                raise InputError(f"{path}: Parquet cannot hold a column: {error}") from None

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __repr__(self) -> str:
        brief = reprlib.Repr()
        brief.maxlist, brief.maxstring = 4, 60
        parts = [f"rows={len(self)}", f"items={pc.count_distinct(self._table['item']).as_py()}"]
        parts += [
            f"{name}s={brief.repr(_distinct(self._table, name))}"
            for name in ("model", "benchmark", "metric")
            if name in self._table.column_names
        ]
        return f"Results({', '.join(parts)})"


def as_table(table: Any) -> pa.Table:
    try:
        return table if isinstance(table, pa.Table) else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"cannot make a table of the results: {error}") from None


def _distinct(table: pa.Table, column: str) -> list[str]:
    return list(table[column].unique().to_pylist())


def _name_metrics(table: pa.Table, defined: list[str]) -> pa.Table:
    """Leave no row's metric in doubt: with no column for it, every row is the default metric."""
    if "metric" in table.column_names:
        named = table["metric"].fill_null(DEFAULT_METRIC)
        return table.set_column(table.column_names.index("metric"), "metric", named)
    if len(defined) > 1:
        raise InputError(f"the metrics {defined} need a 'metric' column to tell their rows apart")
    if defined and defined != [DEFAULT_METRIC]:
        return table.append_column("metric", pa.repeat(defined[0], table.num_rows))
    return table


def stack(tables: list[pa.Table]) -> pa.Table:
    """Concatenate. An extra column whose types cannot be merged becomes text."""
    fields: dict[str, set[pa.Field]] = {}
    for table in tables:
        for field in table.schema:
            fields.setdefault(field.name, set()).add(field)
    for name, versions in fields.items():
        try:
            pa.unify_schemas([pa.schema([one]) for one in versions], promote_options="permissive")
        except pa.ArrowException:
            tables = [_with_text_column(table, name) for table in tables]
    return pa.concat_tables(tables, promote_options="permissive")


def _with_text_column(table: pa.Table, name: str) -> pa.Table:
    if name not in table.column_names:
        return table
    cells = [None if cell is None else str(cell) for cell in table[name].to_pylist()]
    return table.set_column(table.column_names.index(name), name, pa.array(cells, pa.string()))
