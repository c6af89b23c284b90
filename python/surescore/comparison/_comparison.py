"""What `compare` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from surescore._base.errors import InputError
from surescore._base.notes import printable
from surescore.comparison._layout._main_table import score_table
from surescore.comparison._layout._sections import lay_out_comparison
from surescore.comparison._result import (
    BenchmarkComparison,
    MeanRank,
    ModelScore,
    Overall,
    PairDifference,
)
from surescore.comparison._verdict import Check, Verdict
from surescore.report import Report, ScoreTable
from surescore.results import Study

_ROWS_IN_REPR = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(Study):
    """What `compare` returns.

    Attributes
    ----------
    verdict
        Whether any model is worse than the baseline or past a limit, or None without either.
    benchmarks
        The scores and differences on each.
    overall
        The summary of the largest group of them that share a unit, or None if no two do.
    ranks
        If the scores are in several units, each model's mean rank, best first.
    baseline, confidence_level, adjustment, margin, limits, runs, seed
        The settings that `compare` was given.
    formats
        The formats in which the files were read.
    warnings
        Which rows were left out or merged, and what else needs care.

    Examples
    --------
    >>> found = surescore.compare(surescore.read("results/"))
    >>> [one.benchmark for one in found.benchmarks]
    ['maths', 'code']
    >>> found.table(digits=1, percent=True).write("main.tex")
    """

    _lay_out = lay_out_comparison
    _main_table = score_table

    verdict: Verdict | None
    benchmarks: tuple[BenchmarkComparison, ...]
    overall: Overall | None
    ranks: tuple[MeanRank, ...] = ()
    baseline: str | None
    confidence_level: float
    adjustment: str
    margin: float | Mapping[str, float] | None
    limits: Mapping[str, float] = field(default_factory=dict)
    runs: str
    seed: int
    formats: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    _repeated: frozenset[str] = field(default=frozenset(), repr=False)

    def report(
        self,
        *,
        percent: bool = False,
        order: Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
    ) -> "Report":
        """Lay the result out, for text, Markdown, LaTeX, CSV, HTML or matplotlib.

        Parameters
        ----------
        percent, order, names
            As in `table`. They apply to the sentences, the tables and the figures.

        Returns
        -------
        Report
            It opens with the verdict, if there is one.
        """
        return Report(self, percent=percent, order=order, names=names)

    def table(
        self,
        *,
        digits: int | None = None,
        percent: bool = False,
        order: Sequence[str] | None = None,
        benchmarks: Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
        label: str | None = None,
    ) -> "ScoreTable":
        """Make the main table of a paper: models by benchmarks, with intervals and a mean.

        Parameters
        ----------
        digits
            The decimals of every number. By default, each column's follow its intervals' width.
        percent
            Whether to multiply shares, such as accuracies, by 100. Other scores stay as they are.
        order
            The models to show, from the top. By default, all of them with the best first.
        benchmarks
            The benchmarks to show, from the left. The mean is shown if all of its own are.
        names
            Display names for models and benchmarks, and for the headers "model" and "mean".
        label
            The table's label in LaTeX.

        Returns
        -------
        ScoreTable
            It gives LaTeX, Markdown, HTML, text or a data frame.
        """
        options = {"digits": digits, "percent": percent, "order": order, "names": names}
        return ScoreTable(self, label, benchmarks=benchmarks, **options)

    def regressions(
        self, *, strict: bool = False
    ) -> list[tuple[str | None, PairDifference | Check]]:
        """List what fails a gate.

        Parameters
        ----------
        strict
            Whether a check that is undecided fails too.

        Returns
        -------
        list
            Each benchmark's name, or None for a mean, with the pair that fails. A score that is
            past its limit has no pair, so its `Check` stands there.

        Raises
        ------
        InputError
            If nothing is worse but something cannot be judged, as when over 1% of a benchmark's
            scores are missing (with `strict`, any), since a crash could hide a loss.
        """
        if self.verdict is None or (self.margin is None and not self.limits):
            raise InputError("a gate needs a baseline and a margin, or a limit")
        if not self.verdict.checks:
            raise InputError("a gate needs a model besides the baseline")
        for one in () if self.verdict.failed else self.verdict.checks:
            if one.status == "not judged" or (strict and one.reason):
                where = f" on {one.benchmark}" if one.benchmark else ""
                raise InputError(f"the gate cannot judge {one.model}{where}: {one.reason}")
        failing = ("worse", "undecided") if strict else ("worse",)
        return [(x.benchmark, self._pair_of(x)) for x in self.verdict.checks if x.status in failing]

    def _pair_of(self, check: Check) -> PairDifference | Check:
        own = [one for one in self.benchmarks if one.benchmark == check.benchmark]
        pairs = (pair for one in own or filter(None, [self.overall]) for pair in one.pairs)
        key = (check.model, check.estimate, None)
        return next((x for x in pairs if (x.a, x.estimate, check.limit) == key), check)

    def __repr__(self) -> str:
        lines = [f"Comparison with {100 * self.confidence_level:g}% intervals"]
        lines += [f"  verdict: {self.verdict.status}"] if self.verdict else []
        for one in self.benchmarks:
            lines.append(f"  {one.benchmark} {one.metric}".rstrip() + f" ({one.method})")
            scores = [f"{row.model}: {_span(row)}" for row in one.models]
            pairs = [
                f"{row.a} - {row.b}: {_span(row)}, adjusted p = {row.p_adjusted:.2g}"
                for row in one.pairs
            ]
            for rows in (scores, pairs):
                lines += [f"    {row}" for row in rows[:_ROWS_IN_REPR]]
                if len(rows) > _ROWS_IN_REPR:
                    lines.append(f"    ... and {len(rows) - _ROWS_IN_REPR:,} more")
        return "\n".join(map(printable, lines + [f"  warning: {text}" for text in self.warnings]))


def _span(row: ModelScore | PairDifference) -> str:
    return f"{row.estimate:.4g} [{row.low:.4g}, {row.high:.4g}]"
