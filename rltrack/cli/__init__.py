"""The command line: each command parses, makes one call and renders."""

from __future__ import annotations

import atexit
import gc
import os
import sys

import click

# Help is listed here so that `rltrack --help` loads no command. A test keeps it equal to theirs.
SECTIONS = {
    "Start": {
        "init": ("setup", "Give this repository a store."),
        "demo": ("setup", "Train, edit a reward and see what went stale."),
    },
    "Record": {
        "env": ("versions", "Environments: register, compare and accept changes."),
        "benchmark": ("versions", "Benchmarks: register, compare and accept changes."),
        "run": ("runs", "Training runs and their metrics."),
        "checkpoint": ("scores", "Weights: list them, and record merges and conversions."),
        "eval": ("scores", "Scores of checkpoints on benchmarks."),
    },
    "Train": {
        "sweep": ("sweeps", "Plan, run and judge a search over configurations."),
        "loop": ("loops", "Collect, train, score and promote, until a stop."),
        "refresh": ("refresh", "Plan the commands that make stale results current."),
    },
    "Sim-to-real": {
        "transfer": ("transfers", "Measurements of one checkpoint in two environments."),
        "episode": ("episodes", "Gate episodes: a candidate change against its checks."),
        "outcome": ("episodes", "Whether a pull request was really merged."),
        "simreal": ("episodes", "Gate verdicts against real merge outcomes."),
    },
    "Studies": {
        "audit": ("audit", "Find an RL repository's entry points, rewards and settings."),
        "study": ("studies", "Experiment campaigns, inside an approved contract."),
        "candidate": ("candidates", "A study's hypotheses: propose, check, run and decide."),
    },
    "Ask": {
        "status": ("staleness", "Show what changed here, and what that made stale."),
        "invalidate": ("staleness", "Show what a change to REF would make stale."),
        "why": ("staleness", "Show all that REF rests on, and whether it stands."),
        "leaderboard": ("leaderboard", "Rank the checkpoints scored on BENCHMARK."),
        "compare": ("comparing", "Compare two runs' metrics and configurations."),
        "stats": ("comparing", "Statistics over the seeds of a group."),
        "plot": ("comparing", "Draw runs' curves in the terminal."),
        "show": ("records", "Show any record."),
        "history": ("records", "List what was recorded, newest first."),
    },
    "Look": {
        "ui": ("web", "Serve a local page of what is stale, runs, curves and more."),
        "report": ("web", "Write the views of `ui` as one self-contained HTML file."),
    },
    "Govern": {
        "generation": ("generations", "Generations of a policy, and their promotion."),
        "lineage": ("generations", "Show a generation's ancestry, with its evidence."),
        "contamination": ("contamination", "Overlap of training with a benchmark."),
        "approval": ("approvals", "Budgets and rules for promotion."),
        "approver": ("approvals", "The people whose signature widens permission."),
    },
    "Correct": {
        "retract": ("records", "Record that REF was wrong."),
        "reinstate": ("records", "Take back the retraction of REF."),
        "rename": ("annotations", "Give REF another name."),
        "note": ("annotations", "Attach a note to REF."),
        "tag": ("annotations", "Tag REF, or take a tag off."),
        "purge": ("upkeep", "Erase REF from the store's whole history."),
    },
    "Share": {
        "sync": ("sharing", "Exchange the store with the remote now."),
        "review": ("review", "Show what a branch makes stale, and what it adds."),
        "hooks": ("sharing", "The git hooks that make push and pull carry the store."),
        "merge-driver": ("sharing", "Merge a fetched store into this one."),
        "verify": ("upkeep", "Hash every record again, and check every edge."),
        "doctor": ("upkeep", "Find and mend faults in the set-up."),
        "gc": ("upkeep", "Pack the store and clear its caches."),
    },
    "Agents": {
        "mcp": ("agents", "Serve this project to an agent, over MCP on stdio."),
        "schema": ("agents", "Print the JSON Schema of a record, spec file or reply."),
        "export": ("agents", "Write provenance as PROV-JSON, in-toto, DOT or Mermaid."),
    },
}
COMMANDS = {name: module for section in SECTIONS.values() for name, (module, _) in section.items()}


class Group(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_word = not ctx.resilient_parsing and not args[0].startswith("-")
        if is_word and self.get_command(ctx, args[0]) is None:
            from rltrack.cli.suggestions import no_such_command

            raise no_such_command([*ctx.command_path.split()[1:], args[0]], args[1:])
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each first line in full, where click would cut it short."""
        rows = [(name, (each.help or "").split("\n")[0]) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(sorted(rows))


class Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        import importlib

        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"rltrack.cli.{COMMANDS[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), text) for name, (_, text) in section.items()]
                )


def _print_version(ctx: click.Context, parameter: click.Parameter, is_set: bool) -> None:
    if is_set:
        import rltrack

        click.echo(f"rltrack {rltrack.__version__}")
        ctx.exit()


def _change_folder(ctx: click.Context, parameter: click.Parameter, folder: str | None) -> None:
    if folder:
        os.chdir(folder)


json_option = click.option(
    "--json", is_flag=True, expose_value=False, help="Print one JSON object and nothing else."
)


@click.group(
    cls=Root,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Example: rltrack demo",
)
@click.option(
    "-C",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    expose_value=False,
    callback=_change_folder,
    help="Run as if started in DIR.",
)
@json_option
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
def root() -> None:
    """Git-native provenance for reinforcement learning: is this result still valid?"""


def _open_closed_streams() -> None:
    """A daemon may have none. In this order each gets its usual number, which children inherit."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", closefd=False))


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:  # The process is ours.
        arguments = sys.argv[1:]
        _open_closed_streams()
        atexit.register(gc.freeze)  # Its last search for garbage took a seventh of `status`.
    ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
    as_json = "--json" in ours
    try:
        status = root.main(arguments, "rltrack", standalone_mode=False, obj=as_json)
    except Exception as error:  # noqa: BLE001  Nobody gets a traceback that they did not ask for.
        from rltrack.cli.failures import report

        return report(error, as_json)
    return status if isinstance(status, int) else 0
