"""A comparison's main table, written in any format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surescore._base.errors import InputError
from surescore._base.files import replacing
from surescore.report import _csv, _html, _latex, _markdown, _terminal
from surescore.report._blocks import Bold, Cell

if TYPE_CHECKING:
    import pandas as pd

    from surescore.comparison import Comparison

_SUFFIXES = {".tex": "latex", ".md": "markdown", ".html": "html", ".csv": "csv", ".txt": "text"}


class ScoreTable:
    """A table of models by benchmarks, as `Comparison.table` returns it.

    Each score has its interval. Bold marks the best in a column and all that cannot be told from
    it, and the caption says so.

    Parameters
    ----------
    comparison, label, **options
        What `compare` returned, and the arguments of its ``table``.

    Examples
    --------
    >>> results = surescore.read({"old": [1, 0, 0, 1] * 25, "new": [1, 1, 0, 1] * 25})
    >>> table = surescore.compare(results).table(digits=1, percent=True)
    >>> table.to_markdown().splitlines()[4]
    '| new | **75.0** [65.7, 82.5] |'
    >>> table.write("main.tex")
    """

    def __init__(self, comparison: Comparison, label: str | None = None, **options: Any) -> None:
        self._table, self._label = comparison._main_table(**options), label

    def to_latex(self, label: str | None = None) -> str:
        """Write the table for a document that loads ``booktabs``.

        Parameters
        ----------
        label
            Its name for ``\\ref``, if not the one that `Comparison.table` was given.

        Returns
        -------
        str
            One float, or several if the table is larger than a page.
        """
        return _latex.table(self._table, label or self._label)

    def to_markdown(self) -> str:
        """Return GitHub-flavoured Markdown."""
        return _markdown.table(self._table) + "\n"

    def to_html(self) -> str:
        """Return a piece of HTML that carries its own styles."""
        return _html.styled(_html.captioned(self._table))

    def to_text(self) -> str:
        """Return text for a terminal, with a star in place of bold."""
        return _terminal.table(self._table)

    def to_csv(self) -> str:
        """Return every estimate and both ends of its interval, at full precision."""
        return _csv.table(self._table)

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each model, with each benchmark's estimate, low, high and bold."""
        import pandas as pd

        def parts(cell: Cell) -> list[object]:
            value = cell.value if isinstance(cell, Bold) else cell
            ends = vars(value).values() if value else [float("nan")] * 3
            return [*ends, isinstance(cell, Bold)]

        header, rows = self._table.header, self._table.rows
        return pd.DataFrame(
            [[part for cell in row[1:] for part in parts(cell)] for row in rows],
            pd.Index([row[0] for row in rows], name=header[0]),
            pd.MultiIndex.from_product([header[1:], ["estimate", "low", "high", "bold"]]),
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the table.

        Parameters
        ----------
        path
            Its ending gives the format: ``.tex``, ``.md``, ``.html``, ``.csv`` or ``.txt``.
        """
        if (kind := _SUFFIXES.get(Path(path).suffix.lower())) is None:
            raise InputError(f"{path}: a table's file must end in {', '.join(_SUFFIXES)}")
        text = '<meta charset="utf-8">' * (kind == "html") + getattr(self, f"to_{kind}")()
        with replacing(path) as file:
            file.write(text.encode())

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
