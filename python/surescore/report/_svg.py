"""A drawing as inline SVG. Positions are percentages, so text keeps its size on any screen."""

import html

from surescore._base.notes import printable
from surescore.report._blocks import Figure
from surescore.report._drawing import Drawing, Shape, shortened

_LETTER, _CHART_HEIGHT, _LETTERS_ON_A_PHONE = 7, 300, 17


def escape(text: str) -> str:
    return html.escape(printable(text))


def tag(name: str, content: str = "", **attributes: object) -> str:
    """Make an element. Its content, and any user's text in its attributes, is escaped already."""
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{name}{''.join(pairs)}>{content}</{name}>"


def draw(figure: Figure) -> str:
    drawing, rows, columns = Drawing(figure), len(figure.y.names), len(figure.x.names)
    keys = (
        tag("i", style=f"background:{colour}") + escape(name) for colour, name in drawing.legend
    )
    legend = tag("div", "".join(tag("span", key) for key in keys), class_="legend")
    marks, title = _axes(figure, drawing) + _marks(drawing), escape(figure.title)
    if not rows:
        plot = tag("svg", marks, role="img", aria_label=title, width="100%", height=_CHART_HEIGHT)
        return legend + tag("div", plot, class_="chart")
    has_numbers = bool(figure.tiles and figure.tiles.texts)
    row = 32 if has_numbers else 20 if rows <= 40 or not columns else 14 / drawing.every
    width = f"{columns * (52 if has_numbers else row):g}" if columns else "100%"
    plot = tag("svg", marks, role="img", aria_label=title, width=width, height=f"{rows * row:g}")
    names = drawing.y.ticks(drawing.every).values()
    brief = shortened(names, _LETTERS_ON_A_PHONE)
    labels = "".join(
        tag("div", tag("bdi", escape(name)) + _brief(name, brief[name]), title=escape(name))
        for name in names
    )
    top = _LETTER * max(map(len, shortened(figure.x.names).values())) + 10 if columns else 0
    style = f"--row:{row * drawing.every:g}px;padding-top:{top}px"
    kind = "tiles" if columns else "intervals"
    top_row = () if columns else ("", tag("svg", _top_axis(figure, drawing)))
    axis = "".join(tag("div", one, class_="axis") for one in top_row)
    frame = tag("div", axis + tag("div", labels, class_="labels") + plot, class_=kind, style=style)
    return legend + scrolling(frame, 0 if columns else rows)


def _brief(name: str, short: str) -> str:
    """A narrow screen shows this instead, since it is cut where the names are alike."""
    return "" if short == name else tag("span", data_brief=escape(short))


def _top_axis(figure: Figure, drawing: Drawing) -> str:
    """Beside a list of names, which may scroll, the other axis stays at the top."""
    ticks = drawing.x.ticks().items()
    texts = (_text(text, "middle", x=_across(drawing, value), y=30) for value, text in ticks)
    return "".join(texts) + _text(figure.x.title, "middle", x="50%", y=14)


def scrolling(content: str, n_rows: int) -> str:
    return tag("div", content, class_="scroll" + " tall" * (n_rows > 20), tabindex=0)


def _axes(figure: Figure, drawing: Drawing) -> str:
    parts, short = [], shortened(figure.x.names)
    for value, text in drawing.x.ticks(drawing.every).items():
        x = _across(drawing, value)
        if figure.x.names:
            name = _text(short[text], "start", transform="translate(4 -5) rotate(-90)")
            parts.append(tag("svg", name, x=x))
        else:
            parts.append(tag("line", class_="grid", x1=x, x2=x, y1=0, y2="100%"))
            parts += [] if figure.y.names else [_text(text, "middle", x=x, y="100%", dy=16)]
    if figure.y.names:
        return "".join(parts)
    for value, text in drawing.y.ticks().items():
        y = _down(drawing, value)
        parts.append(tag("line", class_="grid", x1=0, x2="100%", y1=y, y2=y))
        parts.append(_text(text, "end", x=-6, y=y, dy=4))
    parts.append(_text(figure.x.title, "middle", x="50%", y="100%", dy=36))
    return "".join(parts) + _text(figure.y.title, "start", x=-48, y=-12)


def _marks(drawing: Drawing) -> str:
    def shape(name: str, path: Shape, paint: str) -> str:
        pairs = zip(map(drawing.x.share, path.x), map(drawing.y.share, path.y), strict=True)
        points = " ".join(f"{100 * x:.4g},{100 - 100 * y:.4g}" for x, y in pairs)
        return tag(name, _hint(path.hint), points=points, **{paint: path.colour})

    shapes = "".join(shape("polygon", path, "fill") for path in drawing.tiles)
    shapes += tag(
        "g", "".join(shape("polygon", one, "fill") for one in drawing.bands), class_="bands"
    )
    shapes += "".join(shape("polyline", path, "stroke") for path in drawing.lines)
    parts = [tag("svg", shapes, viewBox="0 0 100 100", preserveAspectRatio="none")]
    for dot in drawing.dots:
        x, y = _across(drawing, dot.x), _down(drawing, dot.y)
        parts.append(tag("circle", _hint(dot.text), cx=x, cy=y, r=3.5, fill=dot.colour))
    for one in drawing.texts:
        place = {"x": _across(drawing, one.x), "y": _down(drawing, one.y), "dx": 7 * one.side}
        anchor, dy = ("middle", "start", "end")[one.side], -6 if one.side else 4
        parts.append(
            _text(one.text, anchor, **place, dy=dy, **({} if one.side else {"fill": one.colour}))
        )
    return "".join(parts)


def _across(drawing: Drawing, value: float) -> str:
    return f"{100 * drawing.x.share(value):.4g}%"


def _down(drawing: Drawing, value: float) -> str:
    return f"{100 - 100 * drawing.y.share(value):.4g}%"


def _text(text: str, anchor: str, **attributes: object) -> str:
    return tag("text", escape(text), text_anchor=anchor, **attributes)


def _hint(text: str) -> str:
    return text and tag("title", escape(text))
