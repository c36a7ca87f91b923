"""`sync`, `merge-driver` and `hooks`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command, group
from rltrack.cli.staleness import render_audit
from rltrack.cli.text import count

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.hook_setup import HookState
    from rltrack.tracker.sharing import Merged, Synced


def _render_sync(done: Synced) -> Iterator[str]:
    yield f"Received {count(done.received, 'note')} from {done.remote}, and sent {done.sent:,}."
    yield from render_audit(done.conflicts, done.quarantined)


@command(None, "sync", _render_sync, "sync")
@click.option("--no-push", is_flag=True, help="Only fetch and merge, as with read-only access.")
def sync(tracker: Tracker, no_push: bool) -> Synced:
    """Exchange the store with the remote now.

    With the hooks installed, `git push` and `git pull` do the same.
    """
    return tracker.sync(push=not no_push)


def _render_news(done: Merged) -> Iterator[str]:
    """Inside git's own output, and only if something arrived."""
    if done.received:
        yield f"rltrack: merged {count(done.received, 'note')} from {done.remote}"
        yield from render_audit(done.conflicts, [])  # A note is named as it is quarantined.


def _render_merge(done: Merged) -> Iterator[str]:
    if click.get_current_context().params["quiet"]:
        yield from _render_news(done)
        return
    yield f"Merged {count(done.received, 'note')}." if done.received else "Nothing new to merge."
    yield from render_audit(done.conflicts, done.quarantined)


@command(None, "merge-driver", _render_merge, "merge-driver FETCH_HEAD")
@click.argument("ref", required=False)
@click.option("--fetch", is_flag=True, help="Fetch the remote's store first.")
@click.option("--quiet", is_flag=True, help="Say nothing unless something arrived.")
def merge_driver(tracker: Tracker, ref: str | None, fetch: bool, quiet: bool) -> Merged:
    """Merge a fetched store into this one.

    The hooks run it after each fetch. REF is another copy of the store; by default, the remote's
    as git last fetched it.
    """
    return tracker.merge_driver(ref, fetch=fetch)


hooks = group("hooks", "The git hooks that make push and pull carry the store.", "hooks install")


def _render_hooks(state: HookState) -> Iterator[str]:
    if not state.installed:
        yield "Removed rltrack's hooks." if state.changed else "No hook of rltrack's was installed."
        yield "Share the store with `rltrack sync`."
        return
    yield f"The hooks are {'now' if state.changed else 'already'} in {state.folder}."
    remote = state.remote or "its remote, once that is added"
    yield f"git push and pull carry the store to and from {remote}."


@command(hooks, "install", _render_hooks, "hooks install")
def install(tracker: Tracker) -> HookState:
    """Install the hooks. Those that you already have go on running."""
    return tracker.install_hooks()


@command(hooks, "uninstall", _render_hooks, "hooks uninstall")
def uninstall(tracker: Tracker) -> HookState:
    """Remove the hooks, and put back what was there before."""
    return tracker.uninstall_hooks()


def _render_push(done: Synced) -> Iterator[str]:
    yield from _render_news(done)
    if done.sent:
        yield f"rltrack: pushed the store to {done.remote}"


@command(hooks, "pre-push", _render_push, "hooks pre-push origin URL < UPDATES")
@click.argument("remote")
@click.argument("url")
def pre_push(tracker: Tracker, remote: str, url: str) -> Synced:
    """What git's pre-push hook runs, with git's arguments and input."""
    return tracker.pre_push(remote, url, sys.stdin.buffer.read().decode(errors="replace"))
