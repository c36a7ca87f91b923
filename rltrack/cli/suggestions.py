"""What someone who typed an unknown command may have meant."""

from __future__ import annotations

from difflib import get_close_matches

from rltrack.cli.schemas import leaves
from rltrack.records.refusals import BadInput

# Words that git and other trackers teach, and that no likeness of spelling would find.
GUESSES = {
    **dict.fromkeys(("push", "pull", "fetch"), "sync"),
    **dict.fromkeys(("delete", "rm", "run delete", "run rm"), "retract"),
    **dict.fromkeys(("list", "ls"), "run list"),
    **dict.fromkeys(("serve", "dashboard"), "ui"),
    "stale": "status",
    "log": "history",
}
_MOST_SUGGESTIONS = 3


def no_such_command(words: list[str], following: list[str]) -> BadInput:
    is_for_help = words[-1] == "help"
    meant = [" ".join([*words[:-1], *following[:2], "--help"])] if is_for_help else _meant(words)
    listed = " or ".join(f"`rltrack {each}`" for each in meant[:_MOST_SUGGESTIONS])
    see = f"See `{' '.join(['rltrack', *words[:-1]])} --help`."
    return BadInput(
        "invalid_usage",
        f"there is no command {' '.join(words)!r:.80}",
        f"Did you mean {listed}?" if listed else see,
    )


def _meant(words: list[str]) -> list[str]:
    if guess := GUESSES.get(" ".join(words)):
        return [guess]
    *group, word = words
    word = "list" if word == "ls" else word
    paths = [list(path) for path, _ in leaves()]
    if [*group, word] in paths:
        return [" ".join([*group, word])]
    if elsewhere := [path for path in paths if path[-1] == word]:
        is_top_level = [word] in elsewhere
        return [word] if is_top_level else [" ".join(path) for path in elsewhere]
    verbs = {path[len(group)] for path in paths if path[: len(group)] == group}
    close = get_close_matches(word, verbs, n=2, cutoff=0.7)
    return [" ".join([*group, verb]) for verb in close]
