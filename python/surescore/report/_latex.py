"""A report as LaTeX. Its tables need only booktabs, and fit the pages of the article class."""

import html
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore._base.notes import printable
from surescore.report._blocks import Layout, Table, prose_and_tables
from surescore.report._grid import Grid
from surescore.report._numbers import Text

_PREAMBLE = r"% Needs \usepackage{booktabs}."
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # At the start of a row, these would be taken as options of the line break before it.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\u2264": r"$\leq$",
        "\u2265": r"$\geq$",
        "\u2212": "$-$",
    }
    # The text fonts have no Greek, and names such as tau-bench are written with it.
    | {html.unescape(f"&{name};"): f"$\\{name}$" for name in _GREEK.split()}
)

# Counts of characters and lines decide only where a table is cut. TeX measures what then fits.
_LINE_CHARACTERS, _PAGE_LINES, _GAP = 72, 38, 1.6
_MOST_CHARACTERS = 84  # These fit only in a smaller font.
_NAME_CHARACTERS, _HEADER_CHARACTERS, _MOST_STACKED_ROWS = 16, 12, 14
_FLOATS_WAITING = 12
_PIECES = re.compile(r"[^ _/.-]*[ _/.-]|[^ _/.-]+")

# Ways to set an estimate (#1) with its ends (#2, #3). Each is tried if the last was too wide.
_INTERVAL = r"\def\interval#1#2#3"
_INLINE = r"\small" + _INTERVAL + r"{#1\,{\scriptsize[#2, #3]}}"
_STACKED = _INTERVAL + r"{\begin{tabular}[t]{@{}r@{}}#1\\[-.3em]{\scriptsize[#2, #3]}\end{tabular}}"
_SCRIPTS = r"\def\arraystretch{1.3}" + _INTERVAL + r"{#1\,$_{\mbox{\tiny#2}}^{\mbox{\tiny#3}}$}"


def render(layout: Layout) -> str:
    parts = [_PREAMBLE, r"\begingroup\sloppy"]
    for section in layout.sections:
        parts.append(_paragraph(section.title, section.answer))
        for block in prose_and_tables(section):
            parts += [_breakable(block)] if isinstance(block, str) else _floats(block, None)
    if layout.warnings:
        parts.append(_paragraph("Warnings", "; ".join(layout.warnings)))
    return _joined([*parts, _paragraph("Methods", layout.methods), r"\endgroup"])


def _joined(parts: Sequence[str]) -> str:
    """LaTeX stops with an error if too many floats are waiting for a place."""
    counts = itertools.accumulate(part.endswith(r"\end{table}") for part in parts)
    ends = [0, *(count // _FLOATS_WAITING for count in counts)]
    flushes = ("\n\\clearpage" * (b > a) for a, b in itertools.pairwise(ends))
    return "\n\n".join(map(str.__add__, parts, flushes)) + "\n"


def _paragraph(title: str, text: str) -> str:
    return rf"\paragraph{{{_breakable(title)}}} {_breakable(text)}"


def table(block: Table, label: str | None = None) -> str:
    if label is not None and not re.fullmatch(r"[\w:./ +-]+", check_text("label", label)):
        raise InputError(f"the label may have letters, digits and : . / + - _, not {label!r}")
    return _joined([_PREAMBLE, *_floats(block, label)])


def _floats(block: Table, label: str | None) -> list[str]:
    """A table too wide or too long for a page goes on in further floats, under one number."""
    grid = Grid.of(block)
    caption = f"{grid.caption}. {grid.note}".rstrip()
    heading = rf"\caption{{\sloppy {_breakable(caption)}}}" + (
        rf"\label{{{label}}}" if label else ""
    )
    least = list(map(_least_length, grid.columns, grid.is_text))
    floats = []
    for part, kept in grid.split([length + _GAP for length in least], _MOST_CHARACTERS):
        spare = max(_LINE_CHARACTERS + _GAP - sum(least[i] + _GAP for i in kept), 0)
        # Names need the spare room more than headers do.
        shares = [10 if grid.is_text[i] and least[i] == _NAME_CHARACTERS else 1 for i in kept]
        lengths = [
            least[i] + spare * one / sum(shares) for i, one in zip(kept, shares, strict=True)
        ]
        (header, n_lines), *rows = (_row(row, lengths, part.is_text) for row in part.rows)
        can_stack = len(rows) <= _MOST_STACKED_ROWS and sum(row[1] for row in rows) < 20
        for page in _pages(rows, _PAGE_LINES - n_lines - len(caption) / 60):
            floats.append(_float(heading, part, header, page, can_stack))
            heading = r"\tablename~\thetable{} (continued)\par"
    return floats


def _float(heading: str, grid: Grid, header: str, rows: Sequence[str], can_stack: bool) -> str:
    columns = "".join("l" if is_text else "r" for is_text in grid.is_text)
    narrower = [*[_STACKED] * can_stack, r"\footnotesize", _SCRIPTS, r"\scriptsize", r"\tiny"]
    lines = [r"\begin{table}[!htbp]", r"\centering", heading]
    lines += [
        rf"\def\body{{\setlength{{\tabcolsep}}{{.4em}}\begin{{tabular}}{{@{{}}{columns}@{{}}}}"
    ]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}"]
    lines += [rf"\smallskip{_INLINE}\sbox0{{\body}}"]
    lines += [rf"\ifdim\wd0>\linewidth{style}\sbox0{{\body}}\fi" for style in narrower]
    return "\n".join([*lines, r"\usebox0", r"\end{table}"])


def _pages(rows: Sequence[tuple[str, float]], room: float) -> Iterator[list[str]]:
    page: list[str] = []
    used = 0.0
    for row, n_lines in rows:
        if page and used + n_lines > room:
            yield page
            page, used = [], 0
        page.append(row)
        used += n_lines
    yield page


def _length(text: str) -> float:
    """Count characters. A capital is up to twice as wide as a digit."""
    return len(text) + 0.7 * sum(map(str.isupper, text))


def _least_length(column: Sequence[Text], is_text: bool) -> float:
    """Headers and names may wrap, but numbers may not."""
    header, *cells = column
    word = max(map(_length, _PIECES.findall(header.main)), default=0)
    lengths = (_length(one.main) + 0.8 * max(map(len, one.ends or [""])) for one in cells)
    longest = max(lengths, default=0)
    return max(
        min(word, _HEADER_CHARACTERS), min(longest, _NAME_CHARACTERS) if is_text else longest
    )


def _row(
    row: Sequence[Text], lengths: Sequence[float], is_text: Sequence[bool]
) -> tuple[str, float]:
    """Return a row, and about how many lines it takes."""
    cells, n_lines = [], 1.3
    for cell, length, is_left in zip(row, lengths, is_text, strict=True):
        main = _escape(cell.main) if is_left else _number(cell.main)
        main = rf"\textbf{{{main}}}" if cell.is_bold else main
        if cell.ends:
            main = rf"\interval{{{main}}}{{{_number(cell.ends[0])}}}{{{_number(cell.ends[1])}}}"
        elif _length(cell.main) > length:
            ragged = "raggedright" if is_left else "raggedleft"
            text = _breakable(cell.main, 0.8 * length)
            main = rf"\parbox[t]{{{0.55 * length:.1f}em}}{{\{ragged}\strut {text}\strut}}"
            n_lines = max(n_lines, math.ceil(1.1 * _length(cell.main) / length) + 0.3)
        cells.append(main)
    return " & ".join(cells) + r" \\", n_lines


def _breakable(text: str, longest: float = 20) -> str:
    """Let lines break within long names, at their punctuation if they have any."""

    def word(letters: str) -> str:
        if _length(letters) <= longest:
            return _escape(letters)
        cut = ([one] if _length(one) <= longest else list(one) for one in _PIECES.findall(letters))
        return r"\allowbreak{}".join(map(_escape, itertools.chain(*cut)))

    return " ".join(map(word, printable(text).split(" ")))


def _number(text: str) -> str:
    return re.sub(r"^-(?=[\di])", "$-$", _escape(text))


def _escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_ESCAPES))
