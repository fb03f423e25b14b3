"""Checks the manual's text: its links, its blocks, its length, and that no flag is left out."""

import os
import re
import subprocess
import unittest
from pathlib import Path

from manual import CHECKOUT, PAGES, README, SHELLS, USERS_PAGES, blocks_of, prose_of, text_of

MAX_WORDS = 16_000
NEEDS = {"GPU", "network", "root", "cluster", "build"}
OTHER_LANGUAGES = {"cmake", "cpp", "dockerfile", "json", "python", "text", "yaml"}


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    return [
        ((page.parent / (path or page.name)).resolve(), anchor)
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose_of(page))
        if "://" not in path
    ]


def help_of(*command: str) -> str:
    return subprocess.check_output([os.environ["TEST_CUBIND"], *command, "--help"], text=True)


class Pages(unittest.TestCase):
    def test_every_link_leads_to_a_file_and_a_heading(self):
        for page in (*PAGES, CHECKOUT / "CHANGELOG.md"):
            for target, anchor in links_of(page):
                with self.subTest(page=page.name, target=target.name, anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_every_page_can_be_reached_from_the_readme(self):
        reached = [README]
        for page in reached:
            reached += {target for target, _ in links_of(page)} & set(PAGES) - set(reached)
        self.assertCountEqual(reached, PAGES)

    def test_every_block_is_run_or_says_why_not(self):
        """A block is run if it is in one of SHELLS, so no other name for a shell may be used."""
        for page in PAGES:
            with self.subTest(page=page.name):
                self.assertEqual(re.findall("(?m)^ *(?:```|~~~|<!--).*", prose_of(page)), [])
                for block in blocks_of(page):
                    self.assertIn(block.language, {*SHELLS, *OTHER_LANGUAGES}, block.text)
                    self.assertLessEqual(set(block.needs), NEEDS, block.text)

    def test_the_users_pages_stay_short(self):
        words = {page.name: len(text_of(page).split()) for page in USERS_PAGES}
        self.assertLessEqual(sum(words.values()), MAX_WORDS, words)

    def test_the_users_pages_name_every_flag(self):
        commands = re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)
        self.assertIn("run", commands)
        flag = r"--[a-z][a-z-]*"
        flags = {name for command in commands for name in re.findall(flag, help_of(command))}
        named = {name for page in USERS_PAGES for name in re.findall(flag, text_of(page))}
        self.assertEqual(flags - named, set())
