"""The options of every command that hands jobs to an executor."""

from __future__ import annotations

import click

from rltrack.cli.consent import yes_option
from rltrack.cli.executing import seconds, stacked
from rltrack.execution.executors import EXECUTORS


def _pairs(context: click.Context, parameter: click.Parameter, given: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (each.partition("=") for each in given)}


executor_options = stacked(
    click.option("--executor", type=click.Choice(EXECUTORS), help="By default, local."),
    click.option(
        "--option",
        "-o",
        "options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_pairs,
        help="For Ray, address=HOST:PORT; for Slurm, an option of sbatch.",
    ),
    click.option("--jobs-dir", type=click.Path(), help="For the jobs' folders (.rltrack/jobs)."),
)
dispatch_options = stacked(
    executor_options,
    click.option("--parallel", "-j", type=int, help="Jobs in flight at once."),
    click.option("--cpus", type=int, help="For each job."),
    click.option("--gpus", type=int, help="For each job."),
    click.option("--timeout", metavar="TIME", callback=seconds, help="For each job, such as 30m."),
    click.option("--retries", type=int, help="Further attempts of a killed or lost job (2)."),
    yes_option,
)
