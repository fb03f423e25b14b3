"""Usage: chart.py < docs/performance.md > docs/performance.svg

Draws the benchmark's table of times: how many times as fast cubind is as each baseline.
"""

import html
import math
import sys

WIDTH, LEFT, ZERO, ROW, DECADE = 900, 430, 550, 24, 105


def read_rows() -> list[tuple[str, float]]:
    rows = []
    for line in sys.stdin:
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) != 7 or "×" not in cells[4] or "MB" in cells[1] or cells[2] == "the target":
            continue
        ratio = float(cells[4].split("×")[0])
        more_is_better = cells[5].startswith("≥")
        rows.append((cells[0].replace("`", ""), ratio if more_is_better else 1 / ratio))
    return rows


def main() -> None:
    rows = read_rows()
    height = ROW * (len(rows) + 2)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"')
    print(' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>')
    print(
        f'<text x="{ZERO}" y="18" text-anchor="middle">Speed beside the baseline (log scale)</text>'
    )
    for number, (name, speed) in enumerate(rows):
        top = ROW * (number + 1) + 8
        length = DECADE * math.log10(speed)
        colour = "#2a7f62" if speed >= 1 else "#8a8f98"
        print(f'<text x="{LEFT}" y="{top + 13}" text-anchor="end">{html.escape(name)}</text>')
        print(f'<rect x="{ZERO + min(length, 0):.0f}" y="{top}" width="{abs(length):.0f}"')
        print(f' height="17" fill="{colour}"/>')
        print(f'<text x="{ZERO + max(length, 0) + 6:.0f}" y="{top + 13}">{speed:.3g}×</text>')
    print(f'<path d="M{ZERO} {ROW}V{height - 12}" stroke="#333"/></svg>')


if __name__ == "__main__":
    main()
