"""A bar chart of speed ratios, as SVG."""

import math
from html import escape

LABEL, PANEL, GAP, ROW, TOP = 150, 270, 50, 18, 46
COLOURS = ("#2f6fb3", "#c9682c")


def draw(phases: list[str], ratios: dict[str, list[float]]) -> str:
    """One panel for each phase and one bar for each cell, with a line where the peer stands."""
    width, height = LABEL + len(phases) * (PANEL + GAP), TOP + len(ratios) * ROW + 10
    unit = PANEL / math.ceil(max(map(max, ratios.values())))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for row, label in enumerate(ratios):
        y = TOP + row * ROW + 11
        parts.append(f'<text x="{LABEL - 8}" y="{y}" text-anchor="end">{escape(label)}</text>')
    for panel, phase in enumerate(phases):
        x = LABEL + panel * (PANEL + GAP)
        title = "Prompt" if phase == "prompt" else "Generation"
        parts.append(f'<text x="{x}" y="18" font-weight="bold">{title}, times the best peer</text>')
        for row, own in enumerate(ratios.values()):
            y, length = TOP + row * ROW, own[panel] * unit
            parts += [
                f'<rect x="{x}" y="{y}" width="{length:.1f}" height="14" fill="{COLOURS[panel]}"/>',
                f'<text x="{x + length + 4:.1f}" y="{y + 11}">{own[panel]:.2f}</text>',
            ]
        parts += [
            f'<path d="M{x + unit:.1f} {TOP - 6}V{height - 8}" stroke="black"/>',
            f'<text x="{x + unit:.1f}" y="{TOP - 10}" text-anchor="middle">peer</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
