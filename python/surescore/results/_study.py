"""The base of the results that can be reported."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from surescore._base.records import Estimate, Record
from surescore.report import Report
from surescore.report._blocks import Layout

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Study(Record):
    """The base of every study's result. Each has a field named ``warnings``.

    Examples
    --------
    >>> found = surescore.compare(surescore.read("results/"))
    >>> list(found.to_pandas().columns[:4])
    ['quantity', 'estimate', 'low', 'high']
    """

    def report(self) -> Report:
        """Lay the result out, for text, Markdown, LaTeX, CSV, HTML or matplotlib."""
        return Report(self)

    def _lay_out(self) -> Layout:
        raise NotImplementedError

    def to_pandas(self) -> pd.DataFrame:
        """Return a data frame with one row for each estimate in the result.

        Returns
        -------
        pandas.DataFrame
            The column ``quantity`` is the path of fields that leads to the estimate, such as
            ``"benchmarks.pairs"``, and ``estimate``, ``low`` and ``high`` follow it. The others are
            the plain fields on that path, such as ``benchmark`` and ``model``, and ``key`` for an
            estimate that is held by name or by position.
        """
        import pandas as pd

        rows = list(_estimates(self, (), {}))
        names = dict.fromkeys(["quantity", *_ENDS, *(name for row in rows for name in row)])
        return pd.DataFrame(rows, columns=list(names))

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


_ENDS = ("estimate", "low", "high")


def _estimates(
    value: Any, path: tuple[str, ...], known: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield a row for each estimate in `value`. `known` are the plain fields on the way to it."""
    if isinstance(value, list | tuple):
        for key, item in enumerate(value):
            yield from _estimates(
                item, path, known | {"key": key} if type(item) is Estimate else known
            )
    elif isinstance(value, Record) or (isinstance(value, Mapping) and path[-1] == "rows"):
        if isinstance(value, Record):
            value = {
                field.name: getattr(value, field.name) for field in fields(value) if field.repr
            }
        plain = {name: part for name, part in value.items() if isinstance(part, str | int | float)}
        if "estimate" in value:
            yield known | plain | {"quantity": ".".join(path) or plain.get("statistic")}
        if path:  # The study's own settings would only repeat on every row.
            known = known | {name: part for name, part in plain.items() if name not in _ENDS}
        for name, part in value.items():
            yield from _estimates(part, (*path, name), known)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _estimates(item, path, known | {"key": key})
