"""The base of the results that can be reported."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from surescore._records import Record

if TYPE_CHECKING:
    from surescore.report import Report


@dataclass(frozen=True, eq=False)
class Estimate(Record):
    """A number and its interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Study(Record):
    """What a study returns. It has a field named ``warnings``."""

    # The module of `surescore.report` whose ``build(result)`` lays this result out. It is named,
    # not imported, because reports depend on studies and never the reverse.
    _layout: ClassVar[str]

    def report(self) -> Report:
        """Lay the result out, for text, Markdown, LaTeX, CSV, HTML or matplotlib."""
        report: Report = import_module("surescore.report").Report(self)
        return report

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
