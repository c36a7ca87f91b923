"""Reading the docs' examples, and typing them as a reader would."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from project import RLTRACK, Project

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_SHELL_OPERATORS = {"|", "&&", ">", ">>", "<"}
_FENCED = re.compile(r"^ *(```+|~~~+)(\w*).*\n((?:.*\n)*?) *\1$", re.MULTILINE)
_VARIES = re.compile(r"(?<=-)[0-9a-f]{12}|\b[0-9a-f]{12}\b|\b[\d.]+ (?:ms|s|min)\b")


class Block(NamedTuple):
    line: int
    section: str
    language: str
    text: str


def fenced(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for found in _FENCED.finditer(text):
        before = text[: found.start()]
        sections = ["", *re.findall("^## (.+)", before, re.MULTILINE)]
        yield Block(before.count("\n") + 1, sections[-1], found[2], found[3])


def blocks(page, language=r"\w*"):
    return [block.text for block in fenced(page) if re.fullmatch(language, block.language)]


def commands(block):
    """Each command of a script or a transcript, with the output that is shown for it, or None."""
    block = re.sub(r"\\\n\s*", "", block)
    if not block.startswith("$ "):
        return [(line, None) for line in block.splitlines() if line.strip()]
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def is_like(printed, shown):
    """Ids and durations may differ, and a line of `...` stands for any lines."""
    printed, shown = (re.sub(" +\n", "\n", _VARIES.sub("?", text)) for text in (printed, shown))
    return bool(re.fullmatch(re.escape(shown).replace(re.escape("...\n"), "(?:.*\n)*"), printed))


@contextmanager
def _interrupted(command, folder):
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def browse(command, folder):
    """Start a server, open the address that it prints, and press Ctrl-C. Returns its status."""
    with _interrupted(command, folder) as server:
        address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
        assert b"<title>" in build_opener(ProxyHandler({})).open(address, timeout=120).read()
    return server.returncode


class Terminal:
    """It runs rltrack in this process where it can, which is several times quicker."""

    def __init__(self, folder):
        self.folder = folder

    def enter(self, command):
        """The status, and all that was printed."""
        program, *words = shlex.split(command, comments=True)
        if program == "cd":
            self.folder = (self.folder / words[0]).resolve()
            return 0, ""
        if " && cd " in command:
            first, _, then = command.rpartition(" && ")
            done = self.enter(first)
            return done if done[0] else self.enter(then)
        if program == "rltrack" and words[0] == "ui":
            return browse([RLTRACK, *words], self.folder), ""
        if program == "rltrack" and {*_SHELL_OPERATORS, "mcp", "--executor"}.isdisjoint(words):
            status, stdout, stderr = Project(self.folder).cli(*map(os.path.expanduser, words))
            return status, stdout + stderr
        shell = ["bash", "-eo", "pipefail", "-c", command]
        done = subprocess.run(shell, cwd=self.folder, input="", capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr
