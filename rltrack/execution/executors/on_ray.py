"""Jobs as Ray tasks. Files travel through Ray, so the nodes share no file system with us."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import site
import tarfile
import tempfile
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Self

from rltrack.execution.executors.interface import Executor, Probe, lacks_devices
from rltrack.execution.executors.job import FILES, LOG, REPORTS, RESULT, Job, stamps
from rltrack.execution.executors.staging import inside
from rltrack.execution.executors.worker import has_ended, working
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, TryAgain

_CHUNK_BYTES = 32 << 20
_REPORT_SECONDS = 1.0
_OUTPUTS = "outputs.tar"
# Despite its name, the second keeps Ray on the loopback address on every system.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class RayExecutor(Executor):
    """On the cluster at `address` or RAY_ADDRESS, or that this process has joined.

    Without one, it starts a private cluster on loopback.
    """

    def __init__(self, folder: str, options: dict[str, str]) -> None:
        self._address = options.pop("address", os.environ.get("RAY_ADDRESS", "")) or "local"
        super().__init__(folder, options)
        if "://" in self._address:
            raise BadInput(
                "invalid_executor_option",
                "Ray Client and job-server addresses cannot stream a job's files back",
                "Run this on a node of the cluster, with address=HOST:PORT or address=auto.",
            )
        self._tasks: dict[threading.Thread, Any] = {}
        self._restored: dict[str, str] = {}

    def __enter__(self) -> Self:
        is_private = self._address == "local"
        with _with_variables(_PRIVATE if is_private else {}):
            import ray

            if ray.is_initialized():
                return self
            self._restored = {"HOME": os.path.expanduser("~")} if is_private else {}
            options: dict[str, Any] = {"include_dashboard": False} if is_private else {}
            try:
                with _with_variables(_stand_in_home() if is_private else {}):
                    ray.init(self._address, log_to_driver=False, logging_level="error", **options)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise TryAgain(
                    "executor_unavailable",
                    f"cannot use Ray at {self._address}: {error}",
                    "Check the address and `ray status`, or use --executor local.",
                ) from None
        self._resources.callback(ray.shutdown)
        return self

    def capacity(self, job: Job) -> int:
        import ray

        wanted = {"CPU": job.cpus or 1} | ({"GPU": job.gpus} if job.gpus else {})
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(min(int(node.get(r, 0) // n) for r, n in wanted.items()) for node in nodes)
        if not room and self._address == "local":
            raise lacks_devices(job, "this Ray cluster")
        if not room:
            notify(f"no node of the cluster fits {job.name}, so it waits for one to be added")
        return room or 1

    def stop(self) -> None:
        import ray

        for receiver, task in self._tasks.items():
            if receiver.is_alive():
                ray.cancel(task)
        for receiver in self._tasks:
            receiver.join()

    def _start(self, job: Job, home: str) -> Probe:
        import ray

        with tempfile.TemporaryFile(dir=home) as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for name in os.listdir(home):
                    archive.add(os.path.join(home, name), name)
            packed.seek(0)
            chunks = [ray.put(chunk) for chunk in iter(lambda: packed.read(_CHUNK_BYTES), b"")]
        # Ray must not retry by itself: a retry is an attempt, which the submitter records.
        task = (
            ray.remote(_task)
            .options(name=job.name, num_cpus=job.cpus or 1, num_gpus=job.gpus or 0, max_retries=0)
            .remote(chunks, self._restored)
        )
        causes = ["it left no result"]
        receiver = threading.Thread(target=_receive, args=(task, home, causes), daemon=True)
        receiver.start()
        self._tasks = {each: t for each, t in self._tasks.items() if each.is_alive()}
        self._tasks[receiver] = task
        return lambda: None if receiver.is_alive() else causes[-1]


@cache  # A process reads Ray's token once, so each of its clusters must find the same one there.
def _stand_in_home() -> dict[str, str]:
    """Ray asks the clouds' metadata servers where it runs, even with usage statistics off, unless
    its home folder holds a cluster's configuration. Jobs get the real home back.
    """
    home = tempfile.mkdtemp(prefix="rltrack-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    with open(os.path.join(home, "ray_bootstrap_config.yaml"), "w") as file:
        file.write("{}")
    return {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}


def _task(chunks: list[Any], variables: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """Yields bytes to append to files of the submitter's folder."""
    import ray

    home = os.path.realpath(tempfile.mkdtemp(prefix="rltrack-job-"))
    os.environ.update(variables)
    try:
        with tempfile.TemporaryFile() as packed:
            for chunk in chunks:
                packed.write(ray.get(chunk))
            packed.seek(0)
            with tarfile.open(fileobj=packed) as archive:
                archive.extractall(home, filter="tar")
        files, sent = os.path.join(home, FILES), dict[str, int]()
        staged = stamps(files)
        with working(home, is_scratch=True) as worker:
            while not has_ended(worker, _REPORT_SECONDS):
                yield from _appended(home, [LOG, *_reports(home)], sent)
        with tarfile.open(os.path.join(home, _OUTPUTS), "w") as archive:
            for path, stamp in stamps(files).items():
                if staged.get(path) != stamp:
                    archive.add(os.path.join(files, path), path)
        yield from _appended(home, [LOG, *_reports(home), _OUTPUTS, RESULT], sent)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _reports(home: str) -> list[str]:
    names = sorted(os.listdir(os.path.join(home, REPORTS)))
    return [f"{REPORTS}/{name}" for name in names if name.endswith((".ndjson", ".request"))]


def _appended(home: str, paths: list[str], sent: dict[str, int]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        with contextlib.suppress(FileNotFoundError), open(os.path.join(home, path), "rb") as file:
            file.seek(sent.get(path, 0))
            while chunk := file.read(_CHUNK_BYTES):
                sent[path] = file.tell()
                yield path, chunk


def _receive(task: Any, home: str, causes: list[str]) -> None:
    import ray

    outputs = os.path.join(home, _OUTPUTS)
    try:
        for reference in task:
            path, chunk = ray.get(reference)
            if path == RESULT:  # It comes last, so that it never vouches for missing files.
                with tarfile.open(outputs) as archive:
                    archive.extractall(os.path.join(home, FILES), filter="tar")
            with open(inside(home, path), "ab") as file:
                file.write(chunk)
    except (ray.exceptions.RayError, OSError, tarfile.TarError) as error:
        causes.append(type(error).__name__)  # Its text names hosts, so only the log gets that.
        with contextlib.suppress(OSError), open(os.path.join(home, LOG), "a") as log:
            log.write(f"\n{error}\n")
        # Cancelling a task just as its reply arrives can abort Ray, and this process with it.
        ended = ray.exceptions
        if not isinstance(
            error, ended.TaskCancelledError | ended.WorkerCrashedError | ended.RayTaskError
        ):
            ray.cancel(task)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(outputs)


@contextlib.contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
