# SPDX-License-Identifier: GPL-2.0
"""Draws ratios as bars on a logarithmic scale."""

import math

LABELS, DECADE, ROW, TOP = 330, 110, 20, 36
TICKS = (1, 10, 100, 1000, 10000)


def x_of(ratio: float) -> int:
    return round(LABELS + DECADE * math.log10(min(max(ratio, 0.6), TICKS[-1])))


def draw(ratios: dict[str, tuple[float, float, float]]) -> str:
    """Returns SVG with a bar for each median, and a line from the least to the most."""
    width, bottom = x_of(TICKS[-1]) + 50, TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 24}" font-family="sans-serif"'
        ' font-size="12">',
        "<!-- SPDX-License-Identifier: GPL-2.0 -->",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABELS}" y="20" font-weight="bold">Times as fast as the C stack, under emulation</text>',
    ]
    for tick in TICKS:
        parts.append(f'<path d="M{x_of(tick)} {TOP}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x_of(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:,}</text>')
    for row, (label, (least, middle, most)) in enumerate(ratios.items()):
        y = TOP + ROW * row + ROW // 2
        value = f"{middle:,.0f}" if middle >= 10 else f"{middle:.2f}"
        parts += [
            f'<text x="{LABELS - 30}" y="{y + 4}" text-anchor="end">{label}</text>',
            f'<path d="M{LABELS} {y}H{x_of(middle)}" stroke="#6a9fd4" stroke-width="{ROW - 6}"/>',
            f'<path d="M{x_of(least)} {y}H{x_of(most)}" stroke="black"/>',
            f'<text x="{x_of(max(most, 1)) + 6}" y="{y + 4}">{value}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
