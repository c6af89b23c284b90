"""A report as one self-contained page."""

from importlib.resources import files

from surescore.report._blocks import Block, Layout, Table
from surescore.report._svg import draw
from surescore.report._text import Grid, escape_html

_ROWS = 200  # A page has room for more than a terminal, since long tables scroll.
_WARNINGS_OPEN = 6


def render(layout: Layout) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{escape_html(layout.title)}</title></head>\n"
        f'<body style="margin:0">{fragment(layout)}</body></html>\n'
    )


def fragment(layout: Layout) -> str:
    """The page's content. Its styles apply to it alone, so a notebook can hold it."""
    style = files("surescore.report").joinpath("page.css").read_text(encoding="utf-8")
    parts = [f'<style>{style}</style><div class="surescore"><h1>{escape_html(layout.title)}</h1>']
    for index, section in enumerate(layout.sections):
        parts.append(f"<h2>{escape_html(section.title)}</h2>")
        parts.append(f'<p class="answer">{escape_html(section.answer)}</p>')
        if index == 0 and layout.warnings:
            items = "".join(f"<li>{escape_html(text)}</li>" for text in layout.warnings)
            parts.append(
                f"<details{' open' * (len(layout.warnings) <= _WARNINGS_OPEN)}>"
                f"<summary>Warnings ({len(layout.warnings):,})</summary><ul>{items}</ul></details>"
            )
        parts += map(_block, section.blocks)
    return "\n".join([*parts, f"<h2>Methods</h2><p>{escape_html(layout.methods)}</p></div>"])


def _block(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape_html(block)}</p>"
    if isinstance(block, Table):
        grid = Grid.of(block, at_least=_ROWS)
        caption, content = grid.caption, _table(grid)
    else:
        caption, content = block.title, draw(block)
    return f"<figure><figcaption>{escape_html(caption)}</figcaption>{content}</figure>"


def _table(grid: Grid) -> str:
    kinds = [' class="text"' * is_text for is_text in grid.is_text]

    def line(row: list[str], tag: str) -> str:
        cells = zip(kinds, map(_cell, row, grid.is_text), strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in cells) + "</tr>"

    body = "\n".join(line(row, "td") for row in grid.rows[1:])
    return (
        f'<div class="scroll" tabindex="0"><table><thead>{line(grid.rows[0], "th")}</thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _cell(text: str, is_text: bool) -> str:
    """In a table that is too wide, an interval goes whole below its estimate."""
    estimate, bracket, ends = escape_html(text).partition(" [")
    return f"{estimate} <span>[{ends}</span>" if bracket and not is_text else escape_html(text)
