"""What a name suggests, going by the words that the field uses."""

from __future__ import annotations

import re
from functools import lru_cache

from rltrack.formats.audit.findings import Category

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SURFACES: dict[Category, re.Pattern[str]] = {
    "curriculum": re.compile(r"\b(curricul\w+|difficulty)\b"),
    "randomization": re.compile(r"\b(randomi[sz]\w+|domain rand|(reset|obs\w*|sensor) noise)\b"),
    "termination": re.compile(
        r"\b(terminations?|(is|check|get|compute) (done|dones|terminal|terminated|truncated)"
        r"|terminate (when|on|after|if)|(max )?episode (length s|limit)|max episode \w+)\b"
    ),
    "reward": re.compile(r"\b(rewards?|rew|shaping)\b"),
}
_PRICE = re.compile(r"\b(costs?|penalty|penalties|bonus)\b")
# These are about the rewards that were got, not about how they are made.
_BOOKKEEPING = re.compile(
    r"\b(accumulated|avg|average|best|buffer|discount\w*|history|log\w*|mean|norm\w*|plot\w*|print"
    r"|running|smooth\w*|stats?|std|sums?|threshold|(ep|episode|episodic|eval) rew\w*)\b"
)
_ROLES = {
    "evaluate": re.compile(r"\b(eval\w*|enjoy|play|infer\w*|score|judge|test (policy|agent))\b"),
    "train": re.compile(r"\b(train|trainer|learn|finetune|fine tune)\b"),
}
_ABOUT_A_ROLE = re.compile(r"\b(plot\w*|utils?|helpers?|configs?|callbacks?|logs?)\b")
# A file can hold a surface only if it holds one of these.
SURFACE_WORDS = (
    *("reward", "rew_", "_rew", "shaping", "curricul", "difficulty", "randomiz", "randomis"),
    *("domain_rand", "_noise", "termination", "terminate_", "is_term", "episode_l", "max_episode"),
    *("is_done", "_dones"),
)
PRICE_WORDS = ("cost", "penalt", "bonus")


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    return " ".join(_WORD.findall(name[:200])).lower()


@lru_cache(maxsize=8192)
def surface_of(name: str, *, among_rewards: bool = False) -> Category | None:
    """A cost or a bonus is part of a reward only in a file that speaks of rewards."""
    text = words(name)
    found = next((surface for surface, sign in _SURFACES.items() if sign.search(text)), None)
    if found is None and among_rewards and _PRICE.search(text):
        found = "reward"
    return None if found == "reward" and _BOOKKEEPING.search(text) else found


def role_of(name: str) -> str | None:
    if _ABOUT_A_ROLE.search(text := words(name)):
        return None
    return next((role for role, sign in _ROLES.items() if sign.search(text)), None)


def role_of_file(path: str) -> str | None:
    folder, _, name = path.rpartition("/")
    return role_of(folder.rpartition("/")[2] if name == "__main__.py" else name)
