"""Reads the manual's pages. docs/internals/testing.md has the rules for their shell blocks."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
README = CHECKOUT / "README.md"
USERS_PAGES = [README, *sorted(CHECKOUT.glob("docs/*.md"))]
PAGES = [README, *sorted(CHECKOUT.glob("docs/**/*.md"))]

SHELLS = ("sh", "console")
FENCE = re.compile(
    r"^(?: *<!-- needs: (?P<needs>[^\n]*) -->\n)?" r" *```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.DOTALL | re.MULTILINE,
)


@dataclass
class Block:
    language: str
    text: str
    needs: list[str]


@dataclass
class Step:
    command: str
    # None where the page does not show it.
    output: str | None


def text_of(page: Path) -> str:
    return page.read_text("utf-8")


def prose_of(page: Path) -> str:
    return FENCE.sub("", text_of(page))


def blocks_of(page: Path) -> list[Block]:
    return [
        Block(found["language"], found["text"], re.findall(r"[^, ]+", found["needs"] or ""))
        for found in FENCE.finditer(text_of(page))
    ]


def steps_of(page: Path) -> list[Step]:
    """The commands of the shell blocks that need nothing special."""
    steps = []
    for block in blocks_of(page):
        if block.needs or block.language not in SHELLS:
            continue
        if block.language == "sh":
            steps.append(Step(block.text, None))
            continue
        before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*\n)", block.text, flags=re.MULTILINE)
        if before:
            raise ValueError(f"{page.name} shows output without a command: {before}")
        steps += map(Step, parts[::2], parts[1::2])
    return steps
