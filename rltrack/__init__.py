"""Git-native provenance for reinforcement learning: is this result still valid?"""

TYPE_CHECKING = False  # Even `typing` is too much to load here.
if TYPE_CHECKING:
    from rltrack.api import Tracker, init, open, start_run
    from rltrack.records.refusals import Refusal
    from rltrack.tracker.live_run import Run
    from rltrack.tracker.repository_audit import audit

__all__ = ["Refusal", "Run", "Tracker", "audit", "init", "open", "start_run"]
__version__ = "0.1.0"

_HOMES = {
    "audit": "rltrack.tracker.repository_audit",
    "Refusal": "rltrack.records.refusals",
    "Run": "rltrack.tracker.live_run",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'rltrack' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(_HOMES.get(name, "rltrack.api")), name)


def __dir__() -> list[str]:
    return __all__
