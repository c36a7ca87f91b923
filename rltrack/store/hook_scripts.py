"""The text of our hooks. They are shell, so that a commit never waits for Python to start."""

from __future__ import annotations

import shlex

OPENING = "#!/bin/sh\n# Written by rltrack. `rltrack hooks uninstall` puts back what was here.\n"
CLOSING = "# End of rltrack's hook.\n"
EARLIER_FOLDER = "hooks.before-rltrack"

_FIND = """\
rltrack_run() {{
	rltrack_command={command}
	[ -x "$rltrack_command" ] || rltrack_command=$(command -v rltrack) || {{
		echo "rltrack: cannot find the rltrack command, so the store was not $1." >&2
		echo "rltrack: install it again, then run: rltrack doctor && rltrack sync" >&2
		return 0
	}}
	rltrack_verb=$1
	shift
	"$rltrack_command" "$@" >&2 && return 0
	rltrack_status=$?
	echo "rltrack: the store was not $rltrack_verb; \\`rltrack sync\\` tries again." >&2
	[ "$rltrack_status" != 4 ]  # Only a refusal stops git; a broken rltrack must not.
}}
"""

_PRE_PUSH = """\
rltrack_hook() {
	rltrack_refs=$(cat)
	if [ -x "$rltrack_earlier" ]; then
		{ [ -z "$rltrack_refs" ] || printf '%s\\n' "$rltrack_refs"; } |
			"$rltrack_earlier" "$@" || return
	fi
	printf '%s\\n' "$rltrack_refs" | rltrack_run pushed hooks pre-push -- "$@" && return
	echo "rltrack: to push without the store, use \\`git push --no-verify\\`." >&2
	return 1
}
"""

# `git pull REMOTE BRANCH` ignores our refspec, but shows itself when it sets ORIG_HEAD.
_REFERENCE_TRANSACTION = """\
rltrack_hook() {
	if [ "$1" != committed ]; then
		[ ! -x "$rltrack_earlier" ] || "$rltrack_earlier" "$@"
		return
	fi
	if [ -x "$rltrack_earlier" ]; then
		rltrack_refs=$(cat)
		printf '%s\\n' "$rltrack_refs" | "$rltrack_earlier" "$@"
		printf '%s\\n' "$rltrack_refs" | rltrack_filter
	else
		rltrack_filter
	fi
	return 0
}
rltrack_filter() {
	while read -r _ rltrack_new rltrack_ref; do
		case $rltrack_ref in
		refs/rltrack/remotes/*/rltrack)
			case $rltrack_new in *[!0]*) rltrack_run merged merge-driver --quiet </dev/null ;; esac
			;;
		ORIG_HEAD)
			case $GIT_REFLOG_ACTION in pull | "pull "*)
				grep -qs "'refs/notes/rltrack'" "$(git rev-parse --git-path FETCH_HEAD)" ||
					rltrack_run fetched merge-driver --fetch --quiet </dev/null
				;;
			esac
			;;
		esac
	done
}
"""

_BODIES = {"pre-push": _PRE_PUSH, "reference-transaction": _REFERENCE_TRANSACTION}
OUR_HOOKS = tuple(_BODIES)

_SET_ASIDE = f'rltrack_folder="${{0%/*}}/../{EARLIER_FOLDER}"\n'

# Asking git costs more than all the rest, so it is done only after its settings have changed.
_HOOKS_PATH = """\
rltrack_folder={theirs}
if ! [ "$0" -nt "${{0%/*/*/*}}/config" ] ||
	[ "${{GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}}" -nt "$0" ]; then
	rltrack_was=$rltrack_folder
	rltrack_folder=$(git config --type=path --get-all core.hooksPath |
		grep -vxF "${{0%/*}}" | tail -1)
	rltrack_folder=${{rltrack_folder:-${{0%/*/*/*}}/hooks}}
	[ "$rltrack_folder" != "$rltrack_was" ] || touch "$0"
fi
"""
_PASS_ON = '[ ! -x "$rltrack_earlier" ] || exec "$rltrack_earlier" "$@"'


def hook_script(name: str, command: str, hooks_path: str | None) -> str:
    """It first runs the hook in the user's `hooks_path`, or else the one that it displaced."""
    folder = (
        _SET_ASIDE if hooks_path is None else _HOOKS_PATH.format(theirs=shlex.quote(hooks_path))
    )
    opening = f"{OPENING}{folder}rltrack_earlier=$rltrack_folder/{name}\n"
    if name not in _BODIES:
        return f"{opening}{_PASS_ON}\n{CLOSING}"
    return (
        f"{opening}{_FIND.format(command=shlex.quote(command))}{_BODIES[name]}"
        # Another hook may be a link to this file, and wants only what used to be here.
        f'case ${{0##*/}} in\n{name}*) rltrack_hook "$@" || exit ;;\n'
        f"*) {_PASS_ON} ;;\nesac\n{CLOSING}"
    )
