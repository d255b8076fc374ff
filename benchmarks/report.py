"""The results as lines for a terminal, a Markdown table and an SVG chart."""

import math
import statistics
from dataclasses import dataclass

from contestants import FIXED, PEERS, SYMBOLIC
from timing import Timing

TITLES = {"torch": "PyTorch", "torch.compile": "torch.compile", "jax": "JAX", "tvm": "TVM"}
TITLES |= {FIXED: "TDL", SYMBOLIC: "TDL, any size"}
COLOURS = dict(zip(PEERS, ["#d55e00", "#e69f00", "#009e73", "#cc79a7"]))


@dataclass(frozen=True)
class Row:
    name: str
    timings: dict[str, Timing]

    def over_tdl(self, who: str) -> float:
        return self.timings[who].seconds / self.timings[FIXED].seconds

    def ratio(self) -> float:
        return min(self.over_tdl(who) for who in PEERS if who in self.timings)


def three_digits(number: float) -> str:
    return f"{number:.{max(0, 2 - math.floor(math.log10(number)))}f}"


def titles(entrants: list[str]) -> list[str]:
    return [*(TITLES[who] for who in entrants), "ratio", *["any / fixed"] * (SYMBOLIC in entrants)]


def cells(row: Row, entrants: list[str]) -> list[str]:
    timings = (row.timings.get(who) for who in entrants)
    times = [f"{three_digits(t.seconds * 1e3)} ({t.compile_seconds:.1f})" if t else "-" for t in timings]
    return [
        *times,
        f"{row.ratio():.2f}",
        *(f"{row.over_tdl(who):.2f}" for who in entrants if who == SYMBOLIC),
    ]


def heading(entrants: list[str]) -> str:
    return f"{'ms (compile s)':28}" + "".join(f"{title:>15}" for title in titles(entrants))


def line(row: Row, entrants: list[str]) -> str:
    return f"{row.name:28}" + "".join(f"{cell:>15}" for cell in cells(row, entrants))


def summary(rows: list[Row]) -> str:
    ratios = [row.ratio() for row in rows]
    return f"The ratios' geometric mean is {statistics.geometric_mean(ratios):.2f}, and the lowest is {min(ratios):.2f}."


def table(rows: list[Row], entrants: list[str]) -> str:
    lines = [["ms (compile s)", *titles(entrants)], ["---", *["---:"] * len(titles(entrants))]]
    lines += [[row.name, *cells(row, entrants)] for row in rows]
    return "".join(f"| {' | '.join(words)} |\n" for words in lines) + f"\n{summary(rows)}\n"


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:.1f}" text-anchor="{anchor}" font-weight="{weight}">{words}</text>'


def marker(x: float, y: float, peer: str) -> str:
    """Each peer has a shape as well as a colour."""
    shapes = [
        "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
        "m-4.5-4.5h9v9h-9z",
        "m0-6l6 6-6 6-6-6z",
        "m0-6l6 11h-12z",
    ]
    return f'<path d="M{x:.1f} {y:.1f}{shapes[PEERS.index(peer)]}" fill="{COLOURS[peer]}" stroke="white"/>'


def chart(rows: list[Row], peers: list[str]) -> str:
    """Each peer's time over TDL's on a logarithmic axis, with a bar to the fastest."""
    top, pitch, right, width = 88, 26, 720, 800
    left, bottom = 32 + 8 * max(len(row.name) for row in rows), top + pitch * len(rows)
    powers = [math.log2(row.over_tdl(peer)) for row in rows for peer in peers if peer in row.timings]
    lowest, highest = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))

    def place(ratio: float) -> float:
        return left + (right - left) * (math.log2(ratio) - lowest) / (highest - lowest)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(text(16, 22, "Each peer's time over TDL's: right of 1×, TDL is faster", weight="bold"))
    for position, peer in enumerate(peers):
        parts += [marker(22 + 130 * position, 50, peer), text(34 + 130 * position, 50, TITLES[peer])]
    parts.append(text(width - 16, top - 14, "fastest peer", "end"))
    tick_step = math.ceil((highest - lowest) / 10)
    for ratio in (2.0**power for power in range(lowest, highest + 1) if power % tick_step == 0):
        parts.append(
            f'<path d="M{place(ratio):.1f} {top}V{bottom}" stroke="{"#222" if ratio == 1 else "#ddd"}"/>'
        )
        parts.append(
            text(place(ratio), bottom + 14, f"{ratio:g}×" if ratio >= 1 else f"1/{1 / ratio:g}", "middle")
        )
    for position, row in enumerate(rows):
        y, colour = top + pitch * (position + 0.5), "#9ecae9" if row.ratio() >= 1 else "#f4b6b6"
        parts.append(
            f'<path d="M{place(1):.1f} {y}H{place(row.ratio()):.1f}" stroke="{colour}" stroke-width="16"/>'
        )
        parts += [text(16, y, row.name), text(width - 16, y, f"{row.ratio():.2f}×", "end", "bold")]
        parts += [marker(place(row.over_tdl(peer)), y, peer) for peer in peers if peer in row.timings]
    parts.append(text(16, bottom + 42, summary(rows)))
    size = f'width="{width}" height="{bottom + 62}" viewBox="0 0 {width} {bottom + 62}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
