"""A study's findings, laid out once and written in any format."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from surescore._base.checks import choice
from surescore._base.errors import InputError
from surescore._base.extras import require
from surescore._base.files import replacing
from surescore.report import _csv, _html, _latex, _markdown, _terminal
from surescore.report._blocks import Figure

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

    from surescore.results import Study


class Report:
    """A study's findings, as its ``report()`` returns them. Names stay text in every format.

    Parameters
    ----------
    result
        The result of any study.
    **display
        For a comparison, the arguments of its ``report``.

    Examples
    --------
    >>> results = surescore.read({"old": [1, 0, 0, 1] * 25, "new": [1, 1, 0, 1] * 25})
    >>> report = surescore.compare(results).report()
    >>> report.figure_names
    ['scores']
    >>> report.figure("scores").savefig("scores.pdf")
    """

    def __init__(self, result: Study, **display: Any) -> None:
        self._layout = result._lay_out(**display)
        if formats := getattr(result, "formats", ()):
            methods = f"The files were read as {' and '.join(formats)}. {self._layout.methods}"
            self._layout = dataclasses.replace(self._layout, methods=methods)
        self._figures: dict[str, Figure] = {}
        for block in (block for section in self._layout.sections for block in section.blocks):
            if isinstance(block, Figure):  # Its name becomes a file's, on any system.
                name = "-".join(re.findall(r"[\w+]+", block.name.lower()))[-60:].lstrip("-")
                name += f"-{len(self._figures) + 1}" * (name in self._figures)
                self._figures[name] = block

    def to_text(self) -> str:
        """Return text for a terminal, without figures or warnings."""
        return _terminal.render(self._layout)

    def to_markdown(self) -> str:
        """Return GitHub-flavoured Markdown, without figures."""
        return _markdown.render(self._layout)

    def to_latex(self) -> str:
        """Return paragraphs and tables to include in a document that loads ``booktabs``."""
        return _latex.render(self._layout)

    def to_csv(self) -> str:
        """Return every row of every table, at full precision, under one header."""
        return _csv.render(self._layout)

    def to_html(self) -> str:
        """Return one page that needs no network. Its script only sorts and filters."""
        return _html.render(self._layout)

    @property
    def figure_names(self) -> list[str]:
        """The names of the page's figures."""
        return list(self._figures)

    def figures(self) -> list[matplotlib.figure.Figure]:
        """Draw all the page's figures with matplotlib. Each one's ``get_label()`` is its name."""
        return [self.figure(name) for name in self._figures]

    def figure(self, name: str, ax: matplotlib.axes.Axes | None = None) -> matplotlib.figure.Figure:
        """Draw one figure with matplotlib.

        Parameters
        ----------
        name
            One of `figure_names`.
        ax
            The axes to draw on. By default it gets a figure as wide as a paper's column.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that holds the axes.
        """
        block = self._figures[choice("name", name, self.figure_names)]
        drawn: matplotlib.figure.Figure = _plotting().draw(block, name, ax)
        return drawn

    def save_figures(self, folder: str | os.PathLike[str], format: str = "pdf") -> list[Path]:
        """Save each figure in a file of its name.

        Parameters
        ----------
        folder
            It is made if need be.
        format
            ``"pdf"``, ``"svg"`` or ``"png"``.

        Returns
        -------
        list of Path
            The files.
        """
        plotting, kind = _plotting(), choice("format", format, ("pdf", "svg", "png"))
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
        paths = [Path(folder, f"{name}.{kind}") for name in self._figures]
        for name, path in zip(self._figures, paths, strict=True):
            with replacing(path) as file:
                plotting.save(self.figure(name), file, kind)
        return paths

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return _html.fragment(self._layout)


def _plotting() -> ModuleType:
    require("plot", "matplotlib", purpose="Drawing figures")
    from surescore.report import _matplotlib

    return _matplotlib
