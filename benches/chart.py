"""One SVG chart: for each piece and peer, the range of speed-ups over all its cases."""

import math
import statistics
from html import escape

from timing import Row

WIDTH, LEFT, RIGHT, TOP, STEP = 860, 350, 130, 56, 26
# These have no peer: they compare us with ourselves, or with an agent that does less.
LEFT_OUT = ("scaling", "harness", "threads", "clients", "stored_outputs", "background")


def speedups(results: dict[str, list[Row]]) -> dict[str, list[float]]:
    groups: dict[str, list[float]] = {}
    guards = {row.case: row for row in results["harness"] if row.piece == "Harness(model=…)"}
    for row in results["harness"]:
        if row.piece == "LangChain's guards":
            label = "Harness beside LangChain's guards"
            groups.setdefault(label, []).append(row.ours / guards[row.case].ours)
    for name, rows in results.items():
        for row in rows if name not in LEFT_OUT else ():
            groups.setdefault(f"{name} beside {row.peer}".replace("`", ""), []).append(row.speedup)
    return groups


def chart(results: dict[str, list[Row]]) -> str:
    groups = speedups(results)
    low = min(0.5, *(min(values) for values in groups.values())) / 1.1
    high = max(max(values) for values in groups.values()) * 1.1
    bottom = TOP + STEP * len(groups)

    def x(speedup: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(speedup / low) / math.log(high / low)

    def text(at: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{at:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 34}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, "Times as fast as the peer: slowest case, median and fastest (log scale)"),
    ]
    for tick in (t for t in (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000) if low <= t <= high):
        colour = "#555" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick):.0f} {TOP - 14}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x(tick), bottom + 18, f"{tick:g}×", "middle"))
    for index, (label, values) in enumerate(groups.items()):
        y, middle = TOP + STEP * index, statistics.median(values)
        least, most = min(values), max(values)
        colour = "#1f6feb" if middle >= 1 else "#c2570c"
        parts += [
            text(LEFT - 10, y + 4, label, "end"),
            f'<path d="M{x(least):.0f} {y}H{x(most):.0f}" stroke="{colour}" stroke-width="3"/>',
            f'<circle cx="{x(middle):.0f}" cy="{y}" r="5" fill="{colour}"/>',
            text(WIDTH - RIGHT + 10, y + 4, f"{least:.3g}" + f" to {most:.3g}" * (most > least)),
        ]
    return "\n".join([*parts, "</svg>\n"])
