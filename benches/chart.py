"""The chart of the results: each ratio as a bar from its target, to the right if it is met."""

import math
from html import escape

from report import Target

WIDTH, ROW, GAP, TOP = 860, 17, 8, 58
LABELS, CENTRE, VALUES = 88, 570, 778
PIXELS_A_DOUBLING, DOUBLINGS = 48, 3
MET, MISSED, INK, FAINT, RULE = "#2b7bba", "#d95f02", "#1f2328", "#656d76", "#e3e6ea"


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, weight: int = 400) -> str:
    style = f'text-anchor="{anchor}" fill="{fill}" font-weight="{weight}"'
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, stroke: str) -> str:
    return f'<path d="M{x1:g} {y1:g}L{x2:g} {y2:g}" stroke="{stroke}"/>'


def row(target: Target, y: int) -> list[str]:
    margin = target.value / target.least if target.least else (target.most or 0) / max(target.value, 1e-9)
    # A bar that would leave the scale stops a little past its end.
    length = min(abs(math.log2(max(margin, 1e-9))), DOUBLINGS + 0.15) * PIXELS_A_DOUBLING
    x, colour = (CENTRE, MET) if target.met else (CENTRE - length, MISSED)
    bound = f"≥ {target.least:g}" if target.least else f"≤ {target.most:g}"
    return [
        text(LABELS, y + 12, target.what.replace("`", "")),
        f'<rect x="{x:.1f}" y="{y + 3}" width="{max(length, 1.5):.1f}" height="11" fill="{colour}"/>',
        text(VALUES, y + 12, f"{target.value:.2f}", "end", INK if target.met else MISSED, 600),
        text(VALUES + 20, y + 12, bound, fill=FAINT),
    ]


def draw(groups: dict[str, list[Target]], caption: str) -> str:
    rows, y = [], TOP
    for name, targets in groups.items():
        rows += [line(16, y - GAP / 2, WIDTH - 16, y - GAP / 2, RULE), text(16, y + 12, name, weight=600)]
        for target in targets:
            rows += row(target, y)
            y += ROW
        y += GAP
    axis = []
    for step in range(-DOUBLINGS, DOUBLINGS + 1):
        x = CENTRE + step * PIXELS_A_DOUBLING
        axis += [line(x, TOP - GAP / 2, x, y - GAP / 2, RULE if step else INK)]
        axis += [text(x, TOP - 11, f"{2 ** abs(step)}\N{MULTIPLICATION SIGN}" if step else "target", "middle", FAINT)]
    every = [target for targets in groups.values() for target in targets]
    title = f"{sum(target.met for target in every)} of {len(every)} targets met"
    head = [
        text(16, 26, title, weight=600),
        text(16, TOP - 11, caption, fill=FAINT),
        text(CENTRE - 40, 26, "short of it", "end", MISSED, 600),
        text(CENTRE + 40, 26, "beyond it", "start", MET, 600),
        text(VALUES, TOP - 11, "figure", "end", FAINT),
        text(VALUES + 20, TOP - 11, "target", fill=FAINT),
    ]
    size = f'width="{WIDTH}" height="{y + GAP}" viewBox="0 0 {WIDTH} {y + GAP}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif" font-size="12">'
    ground = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([start, f"<title>{title}</title>", ground, *head, *axis, *rows, "</svg>\n"])
