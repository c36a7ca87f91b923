"""The task consensus card: what the code says, for the user to confirm or correct."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rltrack.formats.audit.findings import CONFIDENCES, Category, Command, Finding
from rltrack.formats.markdown import code_span

CONFIRMATIONS = {
    "task": "Is the task, as read above, the one that you mean?",
    "primary_metric": "Which one number decides, and is higher or lower better?",
    "guardrails": "What must not get worse?",
    "scope": "Which files and parameters may change, and which must not?",
    "budget": "How many GPU-hours, hours, iterations, seeds and parallel runs?",
    "hardware": "Which machines and devices may be used?",
    "baseline": "Which command is the baseline, and how is it evaluated?",
}
_MOST_LISTED = 25


class Subject(NamedTuple):
    name: str
    goal: str | None
    findings: Sequence[Finding]
    commands: Sequence[Command]

    def of(self, category: Category, *kinds: str) -> list[Finding]:
        return [
            f for f in self.findings if f.category == category and (f.kind in kinds or not kinds)
        ]


def consensus_card(subject: Subject) -> str:
    sections = {
        "The task, by the code": _task(subject),
        "Your goal": [code_span(subject.goal) if subject.goal else "Not given: use `--goal`.", ""],
        "Training commands": _commands(subject, "train"),
        "Evaluation commands": _commands(subject, "evaluate"),
        "Tunable surfaces": _surfaces(subject),
        "Primary metric": _metric(subject),
        "Guardrails": _guardrails(subject),
        "Tuning scope": _scope(subject),
        "Open confirmations": (f"- [ ] `{key}`: {ask}" for key, ask in CONFIRMATIONS.items()),
    }
    lines = [
        f"# Task consensus card: {code_span(subject.name)}",
        "",
        "Read from the code, none of which was run. Nothing here is confirmed, and no command here",
        "is permission to run it. Confidence is high where the code or you said so, medium where",
        "it was inferred, and low where it was guessed from a name.",
        "",
    ]
    for title, body in sections.items():
        lines += [f"## {title}", "", *body]
    return "\n".join([*lines, ""])


def _bullets(title: str, items: Sequence[str]) -> Iterator[str]:
    if not items:
        yield from (f"{title}: none found.", "")
        return
    yield from (f"{title}:", "", *(f"- {item}" for item in items[:_MOST_LISTED]))
    if len(items) > _MOST_LISTED:
        yield f"- and {len(items) - _MOST_LISTED:,} more, which `rltrack audit --all` lists"
    yield ""


def _listed(title: str, findings: Sequence[Finding]) -> Iterator[str]:
    """One line for each name, at the place where it is surest."""
    alike = defaultdict(list)
    for finding in sorted(findings, key=lambda each: CONFIDENCES.index(each.confidence)):
        alike[finding.kind, finding.name].append(finding)
    items = [
        f"{code_span(first.name)} ({first.kind}, {first.confidence}) at"
        f" {code_span(f'{first.file}:{first.line}')}" + f" and in {len(rest)} more" * bool(rest)
        for first, *rest in alike.values()
    ]
    return _bullets(title, items)


def _task(subject: Subject) -> Iterator[str]:
    yield from _listed("Environments", subject.of("environment"))
    yield from _listed(
        "Reward terms", subject.of("reward", "term") or subject.of("reward", "function")
    )
    yield from _listed("Termination", subject.of("termination"))


def _commands(subject: Subject, role: str) -> Iterator[str]:
    def described(command: Command) -> str:
        where = code_span(f"{command.file}:{command.line}") if command.file else "given by you"
        return f"{code_span(command.raw)} ({command.confidence}, {where})"

    yield from _listed("Entry points", subject.of("entry_point", role))
    yield from _bullets("Commands", [described(c) for c in subject.commands if c.role == role])
    if role == "train":
        yield from _listed("Launchers", subject.of("launcher"))


def _surfaces(subject: Subject) -> Iterator[str]:
    yield from _listed("Configuration", subject.of("config"))
    yield from _listed("Reward parameters", subject.of("reward", "parameter"))
    yield from _listed("Curriculum", subject.of("curriculum"))
    yield from _listed("Randomisation", subject.of("randomization"))
    yield from _listed("Reward code", subject.of("reward", "function", "class"))


def _metric(subject: Subject) -> Iterator[str]:
    yield "Yours to name. It must come from the evaluation, never from the training reward, which"
    yield from ("a change to the reward can inflate.", "")
    yield from _listed("Metrics are logged through", subject.of("logging"))


def _guardrails(subject: Subject) -> Iterator[str]:
    yield from ("Yours to name. A policy that will move hardware needs one for safety.", "")
    conditions = subject.of("termination", "condition")
    yield from _listed("How often these end an episode could serve", conditions)


def _scope(subject: Subject) -> Iterator[str]:
    def files(findings: Sequence[Finding]) -> set[str]:
        return {each.file for each in findings}

    judges = files(subject.of("entry_point", "evaluate"))
    surfaces = [*subject.of("reward"), *subject.of("curriculum"), *subject.of("randomization")]
    configs = [each for each in subject.of("config") if each.name == "hyperparameters"]
    allowed = files([*surfaces, *configs]) - judges
    yield from _bullets("Proposed as allowed", [*map(code_span, sorted(allowed))])
    yield from _bullets(
        "Proposed as forbidden, since they evaluate", [*map(code_span, sorted(judges))]
    )
