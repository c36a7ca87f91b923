"""Real clones around a real bare remote."""

import io
import json
import subprocess

import zstandard
from project import Project

NOTES = "refs/notes/rltrack"


class Team:
    def __init__(self, folder, *git_options):
        self.folder, self.remote = folder, Project(folder / "remote.git")
        self.remote.root.mkdir(parents=True)
        self.remote.git("init", "-q", "--bare", "-b", "main", *git_options)
        self.remote.git("config", "uploadpack.allowFilter", "true")
        self.url = self.remote.root.as_uri()
        self.first = Project.create(folder / "first", *git_options)
        self.first.git("remote", "add", "origin", self.url)
        self.first.git("push", "-q", "--no-verify", "-u", "origin", "main")
        self.first.tracker.install_hooks()
        self.first.tracker.sync()

    def clone(self, name, *options, init=True):
        self.remote.git("clone", "-q", *options, self.url, str(self.folder / name))
        clone = Project(self.folder / name)
        if init:
            clone.tracker.init()
        return clone


def run_git(project, *arguments, **options):
    """For its exit status and what the hooks said."""
    command = ["git", *arguments]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True, **options)


def log(project, run, step, value, metric="loss"):
    line = json.dumps({"step": step, metric: value})
    return project.tracker.log_file(run, io.BytesIO(line.encode()))


def run_names(project):
    return sorted(run.name for run in project.tracker.runs())


def add_note(project, data):
    """As any git user could, past rltrack's checks."""
    blob = project.git("hash-object", "-w", "--stdin", stdin=data)
    project.git("notes", f"--ref={NOTES}", "add", "-C", blob, blob)
    return blob


def holds(project, text):
    """In any object, reachable or not, compressed segments included, or in any file of ours."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    objects = io.BytesIO(subprocess.check_output(command, cwd=project.root))
    while header := objects.readline():
        data = objects.read(int(header.split()[2]) + 1)[:-1]
        if data.startswith(zstandard.FRAME_HEADER):
            data = zstandard.decompress(data)
        if text.encode() in data:
            return True
    files = (project.root / ".git/rltrack").rglob("*")
    return any(text.encode() in file.read_bytes() for file in files if file.is_file())
