"""Draws the results of rows.py: a panel for each op, type and direction, by width."""

from html import escape
from typing import Any

SERIES = {
    "cuda": ("Ingot, CUDA", "#d9480f"),
    "vulkan": ("Ingot, Vulkan", "#f59f00"),
    "webgpu": ("Ingot, WebGPU", "#37b24d"),
    "cpu": ("Ingot, CPU", "#d9480f"),
    "compiled": ("torch.compile", "#1c7ed6"),
    "eager": ("PyTorch, eager", "#868e96"),
}
COLUMNS = [(direction, dtype) for direction in ["forward", "backward"] for dtype in ["f32", "bf16"]]
WIDTH, HEIGHT, LEFT, TOP, GAP = 200, 100, 45, 75, 48
HIGHEST_SHARE = 1.1


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_panel(left: int, top: int, title: str, cells: list[dict[str, Any]]) -> list[str]:
    def x_of(index: int) -> float:
        return left + index * WIDTH / max(len(cells) - 1, 1)

    def y_of(share: float) -> float:
        return top + HEIGHT * (1 - min(share / HIGHEST_SHARE, 1))

    parts = [text(left, top - 4, title, 'font-weight="bold"')]
    for share in [0, 0.5, 1]:
        parts.append(f'<path d="M{left} {y_of(share):.0f}h{WIDTH}" stroke="#dee2e6"/>')
        parts.append(text(left - 5, y_of(share) + 4, f"{share:.0%}", 'text-anchor="end"'))
    for index, cell in enumerate(cells):
        width = cell["key"][2]
        label = f"{width / 1000:.0f}k" if width > 9999 else str(width)
        parts.append(text(x_of(index), top + HEIGHT + 14, label, 'text-anchor="middle"'))
    for name, (_, colour) in reversed(SERIES.items()):
        if name in cells[0]["shares"]:
            heights = (y_of(cell["shares"][name]) for cell in cells)
            points = " ".join(f"{x_of(i):.0f},{y:.1f}" for i, y in enumerate(heights))
            style = f'fill="none" stroke="{colour}" stroke-width="2"'
            parts.append(f'<polyline points="{points}" {style}/>')
    return parts


def draw_chart(results: dict[str, Any]) -> str:
    cells = results["cells"]
    ops = list(dict.fromkeys(cell["key"][0] for cell in cells))
    title = f"Share of a copy's {results['limit'] / 1e9:,.0f} GB/s by width, {results['hardware']}"
    parts = [text(LEFT, 22, title, 'font-size="15" font-weight="bold"')]
    shown = [series for name, series in SERIES.items() if name in cells[0]["shares"]]
    for index, (label, colour) in enumerate(shown):
        parts.append(text(LEFT + 130 * index, 44, f"\u2014 {label}", f'fill="{colour}"'))
    for row, op in enumerate(ops):
        for column, (direction, dtype) in enumerate(COLUMNS):
            chosen = [
                it for it in cells if [it["key"][i] for i in (0, 1, 3)] == [op, dtype, direction]
            ]
            left, top = LEFT + column * (WIDTH + GAP), TOP + row * (HEIGHT + GAP)
            parts += draw_panel(left, top, f"{op}, {dtype}, {direction}", chosen)
    size = f"{LEFT + len(COLUMNS) * (WIDTH + GAP) - 25} {TOP + len(ops) * (HEIGHT + GAP) - 20}"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" font-family="sans-serif"'
    paper = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'{head} font-size="11">', paper, *parts, "</svg>\n"])
