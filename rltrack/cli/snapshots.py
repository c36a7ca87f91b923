"""`run`: the verbs for the code that a run used."""

import click

RUN_VERBS: list[click.Command] = []
