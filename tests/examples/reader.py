"""Someone who works through a page, and keeps count of the blocks that are left."""

import re
import subprocess
import sys

from examples.exceptions import CHANGED, ELSEWHERE, parser_instead
from manual import Terminal, commands, fenced, is_like
from project import Project

_TYPED = "sh|console|text"
_NAMES_A_FILE = re.compile(r"# (\S+\.\w+)\n")


class Reader(Terminal):
    def __init__(self, project, page, section=None):
        super().__init__(project.root)
        self.home, self.blanks = project.root.parent, {}
        self.unread = [block for block in fenced(page) if section in (None, block.section)]
        for (name, language), tests in ELSEWHERE.items():
            for _ in tests * (name == page.stem):
                self.take(language)

    @property
    def project(self):
        """The one that the terminal is in."""
        return Project(self.folder)

    def go_to(self, project):
        self.folder = project.root
        return project

    def take(self, language, containing=""):
        """The next block of that kind, which the caller must put to use."""
        for block in self.unread:
            if re.fullmatch(language, block.language) and containing in block.text:
                self.unread.remove(block)
                return self._filled(block.text)
        raise AssertionError(f"no {language} block with {containing!r} is left")

    def save_files(self):
        """A block whose first line is a comment with a file's name is that file."""
        for block in list(self.unread):
            if named := _NAMES_A_FILE.match(block.text):
                self.project.write(named[1], self.take(block.language, block.text))

    def follow(self, *texts):
        """Type the next block that contains each text. Returns what the last line printed."""
        for text in texts or [""]:
            for line, shown in commands(self.take(_TYPED, text)):
                printed = self.type(line, shown)
        return printed

    def follow_the_rest(self):
        while any(re.fullmatch(_TYPED, block.language) for block in self.unread):
            self.follow()

    def type(self, line, shown=None):
        if parse := parser_instead(line):
            return parse(line)
        status, printed = self.enter(line)
        assert status == (4 if shown and shown.startswith("error") else 0), f"{line}\n{printed}"
        assert shown is None or is_like(printed, shown), f"{line}\n{printed}"
        return printed

    def run_python(self):
        subprocess.run([sys.executable, "-c", self.take("python")], cwd=self.folder, check=True)

    def _filled(self, text):
        for written, typed in (CHANGED | self.blanks).items():
            text = text.replace(written, str(typed))
        return text
