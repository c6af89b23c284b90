"""A report as GitHub-flavoured Markdown."""

import re

from surescore._base.notes import printable
from surescore.report._blocks import Layout, Table, prose_and_tables
from surescore.report._grid import Grid
from surescore.report._numbers import Text

# Inline markup, what would make a bare link, and what would begin a list.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


def render(layout: Layout) -> str:
    parts = [f"# {_escape(layout.title)}"]
    for number, section in enumerate(layout.sections):
        parts += ["<details><summary>Details</summary>"] * (layout.folds_details and number == 1)
        parts += [f"## {_escape(section.title)}", _escape(section.answer)]
        for block in prose_and_tables(section):
            parts.append(_escape(block) if isinstance(block, str) else table(block))
    if layout.warnings:
        parts += ["## Warnings", "\n".join(f"- {_escape(text)}" for text in layout.warnings)]
    parts += ["## Methods", _escape(layout.methods), *["</details>"] * layout.folds_details]
    return "\n\n".join(parts) + "\n"


def table(block: Table) -> str:
    grid = Grid.of(block)
    header, *rows = (list(map(_cell, row)) for row in grid.rows)
    rule = [":--" if is_text else "--:" for is_text in grid.is_text]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join(filter(None, [f"**{_escape(grid.caption)}**", lines, _escape(grid.note)]))


def _cell(text: Text) -> str:
    main = f"**{_escape(text.main)}**" if text.is_bold else _escape(text.main)
    return f"{main} {text.interval}".rstrip()


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
