"""Sharing the store between clones, and looking after it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.doctor
    import rltrack.tracker.hook_setup
    import rltrack.tracker.purging
    import rltrack.tracker.sharing
    import rltrack.tracker.upkeep
else:
    rltrack = Deferred("rltrack")


class Sharing(Workspace):
    sync = rltrack.tracker.sharing.sync
    merge_driver = rltrack.tracker.sharing.merge_driver
    pre_push = rltrack.tracker.sharing.pre_push
    install_hooks = rltrack.tracker.hook_setup.install_hooks
    uninstall_hooks = rltrack.tracker.hook_setup.uninstall_hooks

    verify = rltrack.tracker.upkeep.verify
    gc = rltrack.tracker.upkeep.gc
    doctor = rltrack.tracker.doctor.doctor
    purge = rltrack.tracker.purging.purge
