"""`run import`, `run export` and `eval import`."""

import click

RUN_VERBS: list[click.Command] = []
EVAL_VERBS: list[click.Command] = []
