"""A report as one self-contained page, which opens with the answer and folds the rest."""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from surescore.report._blocks import (
    Block,
    Cell,
    Figure,
    ItemScores,
    Layout,
    Section,
    SideBySide,
    Table,
)
from surescore.report._grid import Grid
from surescore.report._numbers import Text
from surescore.report._svg import draw, escape, scrolling, tag

_ROWS = 200  # A page has room for more than a terminal, since long tables scroll.
_SPARE_ROWS = 50_000  # In all of a page. Its filters search them, but they are not laid out.
_WARNINGS_OPEN, _LONGEST_UNWRAPPED = 2, 60
_COLUMNS_THAT_FIT = 5  # On paper, and on a phone.
_COLUMNS_BESIDE = 4  # A wider heat map goes under its table.


def render(layout: Layout) -> str:
    """The policy lets the page's own script run, and nothing else run or load."""
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="color-scheme" content="light dark">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        f"content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'\">"
        f"<title>{escape(layout.title)}</title></head>\n"
        f'<body style="margin:0" class="surescore-page">{fragment(layout)}'
        f'<script type="module">{script}</script></body></html>\n'
    )


def fragment(layout: Layout) -> str:
    first, *others = layout.sections
    figures = [one for part in layout.sections for one in part.blocks if isinstance(one, Figure)]
    if not any(isinstance(block, Figure) for block in first.blocks):
        first = dataclasses.replace(first, blocks=[*first.blocks, *figures[: not first.shows_all]])
    sizes = [len(x.rows) for part in layout.sections for x in part.blocks if isinstance(x, Table)]
    room = _SPARE_ROWS // max(sum(size > _ROWS for size in sizes), 1)
    shown, folded = _section(first, room)
    parts = [tag("h1", escape(layout.title)), tag("p", escape(first.answer), class_="answer")]
    if notes := layout.warnings:
        items = "".join(tag("li", escape(text)) for text in notes)
        parts.append(
            f'<details class="warnings"{" open" * (len(notes) <= _WARNINGS_OPEN)}>'
            f"<summary>Warnings ({len(notes):,})</summary><ul>{items}</ul></details>"
        )
    contents = [
        _fold(
            tag("b", escape(one.title)) + tag("p", escape(one.answer)), "".join(_section(one, room))
        )
        for one in others
    ]
    methods = _fold("Methods", tag("p", escape(layout.methods)))
    return styled("\n".join([*parts, shown, tag("h2", "Contents"), *contents, folded, methods]))


def styled(content: str) -> str:
    """The styles apply to this content alone, so a notebook or another page can hold it."""
    return tag("style", _asset("page.css")) + tag("div", content, class_="surescore")


def _asset(name: str) -> str:
    return files("surescore.report").joinpath(name).read_text(encoding="utf-8")


def _section(section: Section, room: int) -> tuple[str, str]:
    """Return its first table and figure with its prose, and then the rest, folded."""
    leads: dict[type, str] = {Table: "", Figure: ""}
    prose = folded = ""
    for block in section.blocks:
        if isinstance(block, str):
            prose += tag("p", escape(block))
        elif section.shows_all:
            prose += captioned(block)
        elif leads.get(type(block)) == "":
            leads[type(block)] = captioned(block, room)
        else:
            folded += _fold(*_parts(block, room))
    return tag("div", "".join(leads.values()), class_="lead") + prose, folded


def _fold(summary: str, content: str) -> str:
    return tag("details", tag("summary", summary) + content) + "\n"


def captioned(block: Block, room: int = 0) -> str:
    assert not isinstance(block, str)
    caption, content = _parts(block, room)
    kind = "table" if isinstance(block, Table) else "plot"
    kind += " wide" * (isinstance(block, Figure) and len(block.x.names) > _COLUMNS_BESIDE)
    return tag("figure", tag("figcaption", caption) + content, class_=kind)


def _parts(block: Table | Figure | ItemScores | SideBySide, room: int) -> tuple[str, str]:
    """Return a block's caption and its content."""
    if isinstance(block, Table):
        return _long_table(block, room)
    if isinstance(block, SideBySide):
        return escape(block.title), _side_by_side(block)
    return escape(block.title), draw(block) if isinstance(block, Figure) else _items(block)


def _long_table(table: Table, room: int) -> tuple[str, str]:
    """Rows past the first are kept as data, for the filter to find."""
    grid = Grid.of(table, at_least=_ROWS + room)
    if table.brief is None or len(grid.rows) <= 1 + _ROWS:
        return escape(grid.caption), _table(grid)
    rest = ("\t".join(map(str, row)) for row in grid.rows[1 + _ROWS :])
    first = dataclasses.replace(grid, rows=grid.rows[: 1 + _ROWS])
    found = f"{len(grid.rows) - 1:,}" if len(grid.rows) <= len(table.rows) else "all"
    caption = (
        f"{table.title} (first {_ROWS} of {len(table.rows):,} rows; the filter searches {found})"
    )
    return escape(caption), _table(first, data_rest=escape(json.dumps(list(rest))))


def _table(grid: Grid, **attributes: str) -> str:
    titles = [text.main for text in grid.rows[0]]
    key = titles.index("model") if "model" in titles else 0  # It stays in view.

    def line(row: Sequence[Text], name: str) -> str:
        cells = (
            f"<{name}{_kind(text, is_text, at == key)}>{_cell(text)}</{name}>"
            for at, (text, is_text) in enumerate(zip(row, grid.is_text, strict=True))
        )
        return tag("tr", "".join(cells))

    body = "\n".join(line(row, "td") for row in grid.rows[1:])
    attributes |= {"class_": "wraps"} if len(titles) > _COLUMNS_THAT_FIT else {}
    table = tag("table", tag("thead", line(grid.rows[0], "th")) + tag("tbody", body), **attributes)
    note = grid.note and tag("p", escape(grid.note), class_="note")
    return scrolling(table, len(grid.rows)) + note


def _kind(text: Text, is_text: bool, is_key: bool) -> str:
    kinds = " long" * (len(text.main) > _LONGEST_UNWRAPPED) + " key" * is_key
    return f' class="text{kinds}"' * is_text


def _cell(text: Text) -> str:
    main = tag("b", escape(text.main)) if text.is_bold else escape(text.main)
    return f"{main} <span>{text.interval}</span>" if text.ends else main


def _side_by_side(block: SideBySide) -> str:
    cells = [
        tag("b", escape(f"Item {item}, {model}: {score:g}"))
        + tag("p", "\n".join(map(escape, text.strip().split("\n"))))
        for item, *both in block.rows
        for model, score, text in zip(block.models, both[::2], map(str, both[1::2]), strict=True)
    ]
    return tag("div", "".join(tag("div", cell) for cell in cells), class_="responses")


def _items(block: ItemScores) -> str:
    """The first two models' differences are written out. The script offers every other pair."""
    first, second = block.scores[:2].astype(float)
    gaps = np.nan_to_num(np.abs(first - second))
    order = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    rows: list[list[Cell]] = [[block.items[i], first[i], second[i]] for i in order[:_ROWS]]
    note = f"They differ on {len(order):,} items" + (
        f", and these are the {_ROWS} largest gaps." if len(order) > _ROWS else "."
    )
    distinct, codes = np.unique(block.scores, return_inverse=True)
    values = [float(f"{one:.6g}") if np.isfinite(one) else None for one in distinct.tolist()]
    is_whole = all(one is None or one.is_integer() for one in values)
    table = Table("", ["item", *block.models[:2]], rows, note=note, digits=0 if is_whole else None)
    data = {"models": block.models, "items": block.items, "values": values, "rows": _ROWS}
    text = json.dumps(
        data | {"codes": codes.reshape(len(block.models), -1).tolist()}, separators=(",", ":")
    )
    return tag("div", _table(Grid.of(table)), data_scores=escape(text))
