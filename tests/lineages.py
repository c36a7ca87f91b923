"""A project that improves a policy, and the keys and clones around it."""

import shutil
import subprocess

from project import HOLDOUT, Project

TRAIN_SCORE = HOLDOUT | {
    "name": "train-score",
    "task_suite": ["maze-1", "maze-2"],
    "held_out": False,
}


class Programme(Project):
    """Each generation's weights are `NAME.pt`."""

    @classmethod
    def start(cls, root, held_out=None, first_score=0.5):
        """With the root `g0`, scored on `holdout`."""
        programme = cls.create(root)
        programme.write("benchmarks/train-score.json", TRAIN_SCORE | (held_out or {}))
        programme.write("benchmarks/holdout.json", HOLDOUT | (held_out or {}))
        programme.commit()
        with programme.tracker.batch():
            for name in ("train-score", "holdout"):
                programme.tracker.register_benchmark(f"benchmarks/{name}.json")
            programme.tracker.register_generation("g0", checkpoint=programme.weights("g0"))
            if first_score is not None:
                programme.score("g0", first_score)
        return programme

    def weights(self, name):
        self.write(f"{name}.pt", f"weights of {name}")
        return f"{name}.pt"

    def grant(self, name="q1", promotions=3, **terms):
        benchmarks = {"proxy": "train-score", "held_out": "holdout"}
        return self.tracker.grant_approval(name, promotions=promotions, **benchmarks | terms)

    def score(self, name, score, benchmark="holdout", **options):
        checkpoint = self.weights(name)
        done = self.tracker.record_eval(
            benchmark=benchmark, checkpoint=checkpoint, score=score, **options
        )
        return done.id

    def candidate(self, name, score=0.62, proxy=0.7, *, parent="g0", env="grid", weights=None):
        weights = weights or name
        with self.tracker.batch():
            run = self.tracker.create_run(f"collect-{name}", env=env, policy=self.weights(parent))
            made = self.tracker.register_generation(
                name, parent=parent, checkpoint=self.weights(weights), collection_runs=[run.id]
            )
            for benchmark, value in (("holdout", score), ("train-score", proxy)):
                if value is not None:
                    self.score(weights, value, benchmark)
        return made

    def promoted(self, name, *scores, approval="q1", **options):
        self.candidate(name, *scores, **options)
        return self.tracker.promote(name, approval=approval)

    def refusal(self, name="g1", approval="q1"):
        return self.error("generation", "promote", name, "--approval", approval, status=4)

    def standings(self, head):
        return {hop.name: hop.standing for hop in self.tracker.lineage(head).ancestries[0].hops}

    def publish(self, remote):
        """To a new bare repository, which becomes `origin`."""
        self.git("init", "-q", "--bare", "-b", "main", str(remote))
        self.git("remote", "add", "origin", str(remote))
        self._tracker = None
        self.git("push", "-q", "origin", "main")
        self.sync()

    def clone(self, root):
        self.git("clone", "-q", self.git("remote", "get-url", "origin"), str(root))
        clone = Programme(root)
        clone.tracker.init()
        return clone

    def copy(self, root):
        self.tracker.store.close()
        self._tracker = None
        shutil.copytree(self.root, root, symlinks=True)
        return Programme(root)

    def sync(self):
        self.tracker.sync()

    def take_store_of(self, other):
        """With git alone, so that no guard runs."""
        self.git("fetch", "-q", str(other.root), "+refs/notes/rltrack:refs/notes/rltrack")
        self.tracker.store.tip()  # Which unions it with ours.

    def forge(self, body, edges=()):
        """Add a record behind the guards' back, as anyone who can write to the repository may."""
        from rltrack.records.record import encode_record

        def add(view):
            event = {"author": "x <>", "time": "2100", "commit": None, "nonce": view.facts.tip}
            data = encode_record(body.kind, body.model_dump(), edges, event)
            return view.transaction.add_record(data).id

        return self.tracker.write(add)


def new_key(folder, name):
    """The private key's path; the public one ends in `.pub`."""
    path = folder / name
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "me@private-host", "-f", path]
    subprocess.run(command, check=True)
    return path
