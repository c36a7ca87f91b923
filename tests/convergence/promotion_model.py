"""What three clones and their remote should answer about promotions, worked out from sets."""

from dataclasses import dataclass, field
from fractions import Fraction

REMOTE = 3


@dataclass
class Generation:
    parent: str | None
    env: str | None
    scores: dict[str, int] = field(default_factory=dict)  # In hundredths, by result.
    cited: set[str] = field(default_factory=set)  # By its promotion.


class Model:
    """What each clone, and the remote, knows: a set of (fact, subject) pairs."""

    def __init__(self, first_result, edited, is_signed):
        self.generations = {"g0": Generation(None, None, {first_result: 50})}
        start = {("registered", "g0"), ("scored", first_result), ("limit", 1)}
        self.known = [set(start) for _ in range(4)]
        self.edited, self.is_signed = edited, is_signed

    def subjects(self, clone, fact):
        return sorted(subject for kind, subject in self.known[clone] if kind == fact)

    def pull(self, clone):
        self.known[clone] |= self.known[REMOTE]

    def push(self, clone):
        self.known[REMOTE] |= self.known[clone]

    def open_retractions(self, clone, subject):
        """A reinstatement undoes only the retractions that its clone knew of."""
        made = {each for each in self.subjects(clone, "retraction") if each[0] == subject}
        return made - set(self.subjects(clone, "reinstatement"))

    def line(self, name):
        """It and its ancestors, short of the root."""
        return [] if name == "g0" else [name, *self.line(self.generations[name].parent)]

    def results(self, clone, name):
        return [i for i in self.generations[name].scores if ("scored", i) in self.known[clone]]

    def counted(self, clone, name):
        return [i for i in self.results(clone, name) if not self.open_retractions(clone, i)]

    def is_sound(self, clone, name):
        """Neither contaminated nor retracted, and from a parent that stands."""
        made = self.generations[name]
        is_leaked = made.env == "leaky" or ("leak", made.env) in self.known[clone]
        is_retracted = self.open_retractions(clone, f"collect-{name}")
        return not is_leaked and not is_retracted and self.stands(clone, made.parent)

    def stands(self, clone, name):
        return name == "g0" or (
            ("promoted", name) in self.known[clone]
            and self.is_sound(clone, name)
            and not any(self.open_retractions(clone, i) for i in self.generations[name].cited)
        )

    def state(self, clone, name):
        """Every environment pins the file that the branch `edited` changes."""
        envs = {self.generations[each].env for each in self.line(name) if self.edited[clone]}
        changed = envs - set(self.subjects(clone, "equate"))
        if not changed:
            return "current"
        return "retired" if changed <= set(self.subjects(clone, "retire")) else "stale"

    def beats_its_parent(self, clone, name):
        def unexcused(clone, name):
            excused = set(self.subjects(clone, "excused")) - set(self.counted(clone, name))
            return [i for i in self.results(clone, name) if i not in excused]

        def mean(name, results):
            scores = [self.generations[name].scores[i] for i in results(clone, name)]
            return Fraction(sum(scores), len(scores))

        parent = self.generations[name].parent
        choices = [self.counted] if self.is_signed else [self.counted, unexcused]
        return all(mean(name, results) > mean(parent, results) for results in choices)

    def may_promote(self, clone, name):
        promoted = self.subjects(clone, "promoted")
        return (
            name not in promoted
            and self.is_sound(clone, name)
            and self.state(clone, name) != "stale"
            and len(promoted) < max(self.subjects(clone, "limit"))
            and not self.subjects(clone, "revoked")
            and self.beats_its_parent(clone, name)
        )
