"""The headline figures as an SVG: one panel of bars a figure, each on a linear scale from zero."""

from html import escape

from bench.rig import loads

HEADLINES = (
    loads.CHATS_CPU,
    loads.CHATS_RATE,
    loads.QUIET_DELAY,
    loads.IDLE_RSS,
    loads.START_CPU,
    loads.CHATS_DISK,
)
COLOURS = {"clawtrio": "#0b6bcb", "durable": "#c9ced6"}
PANEL_WIDTH, LONGEST_BAR, ROW_HEIGHT = 430, 270, 22


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _text(x, y, text, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


def _panel(figure, rows):
    better = "more" if figure == loads.CHATS_RATE else "less"
    yield _text(0, 0, f"{figure} ({better} is better)", 'font-weight="bold"')
    scale = LONGEST_BAR / (max(max(row["samples"]) for row in rows.values()) or 1)
    for index, (program, row) in enumerate(rows.items()):
        y, colour = 12 + index * ROW_HEIGHT, COLOURS.get(program, "#8a919c")
        low, high = (70 + pick(row["samples"]) * scale for pick in (min, max))
        length = max(row["median"] * scale, 1)
        yield _text(0, y + 12, program)
        yield f'<rect x="70" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {y + 8}H{high:.1f}" stroke="#1c2128"/>'
        yield _text(high + 6, y + 12, number(row["median"]))


def draw(figures, machine):
    """None if the run had no headline figure."""
    if not (shown := [figure for figure in HEADLINES if figure in figures]):
        return None
    panel_height = 44 + ROW_HEIGHT * max(len(figures[figure]) for figure in shown)
    width, height = 2 * PANEL_WIDTH + 20, (len(shown) + 1) // 2 * panel_height + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1c2128">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, figure in enumerate(shown):
        x, y = 20 + index % 2 * PANEL_WIDTH, 30 + index // 2 * panel_height
        parts += [f'<g transform="translate({x} {y})">', *_panel(figure, figures[figure]), "</g>"]
    legend = "Bars are medians; lines run from lowest to highest. The durable floor is a bare Trio loop."
    parts += [_text(20, height - 30, legend), _text(20, height - 13, machine), "</svg>"]
    return "\n".join(parts)
