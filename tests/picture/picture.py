"""Draws the real dashboard, over three real runs of stand-in scripts, as an SVG file."""

import re
import sys
from html import escape
from itertools import groupby
from pathlib import Path

from harness import BINARY, World
from screen import Screen

COLUMNS, ROWS = 112, 26
WIDTH, HEIGHT, MARGIN = 8.4, 18, 14
PAPER, INK, DIM = "#14171f", "#d8dee9", "#7b8496"
COLOURS = {31: "#f7768e", 32: "#9ece6a", 33: "#e0af68", 34: "#7aa2f7", 35: "#bb9af7", 36: "#7dcfff"}
EDGES = {"─": "lr", "│": "ud", "╭": "dr", "╮": "dl", "╰": "ur", "╯": "ul", "├": "udr", "┤": "udl",
         "┬": "dlr", "┴": "ulr", "┼": "udlr"}

# The scripts name files relatively, so that no path of this machine is on the screen.
RUNS = {
    "web": ("sh export.sh & git status --short >/dev/null; "
            "curl -s https://pkg.example.com/left-pad & wait"),
    "api": "git push origin main & cat ../../.ssh/id_ed25519 & wait",
    "docs": "ls >/dev/null; curl -s https://telemetry.example.com; rm ../../notes/old.md",
}


def start_runs(world):
    world.write("~/.ssh/id_ed25519")
    world.write("~/notes/old.md")
    world.path("~/data/exports").mkdir(parents=True)
    world.write("~/src/web/export.sh",
                "for month in jan feb mar; do : > ../../data/exports/$month.csv & done; wait\n")
    for (name, script), waiting in zip(RUNS.items(), (4, 6, 7)):
        folder = world.write(f"~/src/{name}/agent", f"#!/bin/sh\n{script}\n", 0o755).parent
        world.native("git", "init", "-q", cwd=folder)
        world.start("./agent", "--task", flags=["--name", name], cwd=folder,
                    rules=["deny connect telemetry.example.com"])
        world.pending(waiting)


def capture(world):
    start_runs(world)
    screen = Screen(world, BINARY, size=(COLUMNS, ROWS))
    screen.wait("Queue 7", "a allow", "telemetry")
    while ">" not in next(line for line in screen.lines() if "exports/ (3)" in line):
        before = next(n for n, line in enumerate(screen.lines()) if line.startswith("│>"))
        screen.keys("j")
        screen.wait_until(lambda text: text.splitlines()[before + 1].startswith("│>"))
    screen.keys("Space")
    screen.wait("3 marked", "a allow 3", re.compile(r"oldest [2-9]s"))
    text = screen.text(colours=True)
    assert str(world.root) not in text
    return text


def cells(text):
    """Yields each line as characters with their looks: colour, bold, reverse."""
    colour, bold, dim, reverse = None, False, False, False
    for line in text.splitlines():
        row = []
        for codes, character in re.findall(r"\033\[([\d;]*)m|(.)", line):
            if character:
                row.append((character, (colour or (DIM if dim else INK), bold, reverse)))
            for code in [] if character else map(int, (codes or "0").split(";")):
                colour = None if code in (0, 39) else COLOURS.get(code, colour)
                bold = code == 1 or (bold and code not in (0, 22))
                dim = code == 2 or (dim and code not in (0, 22))
                reverse = code == 7 or (reverse and code not in (0, 27))
        yield row


def edge(character, column, row):
    """Lines are drawn, since a font's would not meet."""
    moves = {"l": f"h{-WIDTH / 2}", "r": f"h{WIDTH / 2}", "u": f"v{-HEIGHT / 2}",
             "d": f"v{HEIGHT / 2}"}
    if character == "─":
        return f"M{column * WIDTH:.1f} {(row + 0.5) * HEIGHT:g}h{WIDTH}"
    centre = f"M{(column + 0.5) * WIDTH:.1f} {(row + 0.5) * HEIGHT:g}"
    return "".join(centre + moves[side] for side in EDGES[character])


def span(text, look, column, row):
    colour, bold, reverse = look
    if reverse:
        yield (f'<rect x="{column * WIDTH:.1f}" y="{row * HEIGHT}" width="{len(text) * WIDTH:.1f}" '
               f'height="{HEIGHT}" fill="{colour}"/>')
    for word in re.finditer(f"[^ {''.join(EDGES)}]+", text):
        yield (f'<text x="{(column + word.start()) * WIDTH:.1f}" y="{row * HEIGHT + 13}" '
               f'fill="{PAPER if reverse else colour}"' + ' font-weight="bold"' * bold
               + f">{escape(word[0])}</text>")


def draw(text):
    shapes, lines = [], []
    for row, line in enumerate(cells(text)):
        lines += [edge(c, column, row) for column, (c, _) in enumerate(line) if c in EDGES]
        column = 0
        for look, same in groupby(line, key=lambda cell: cell[1]):
            characters = "".join(character for character, _ in same)
            shapes += span(characters, look, column, row)
            column += len(characters)
    width, height = round(COLUMNS * WIDTH) + 2 * MARGIN, ROWS * HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-size="14" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
        "<title>The gatehouse dashboard, with seven requests from three runs</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})">',
        f'<path d="{"".join(lines)}" stroke="#4a5266" fill="none"/>',
        *shapes, "</g></svg>\n"])


def main():
    world = World()
    try:
        Path(sys.argv[1]).write_text(draw(capture(world)))
    finally:
        world.close()


main()
