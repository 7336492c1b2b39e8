"""Local generation and baseline trials on a Ray cluster. Only the driver touches the study's files."""

import ipaddress
import logging
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from unittest.mock import patch
from urllib.parse import urlsplit

from recaudit.errors import IncompleteError, InputError, require
from recaudit.llm import Answer, ModelConfig, Request
from recaudit.llm.local import LocalModel, families

if TYPE_CHECKING:
    from recaudit.baselines.trials import Job, Result

_ATTEMPTS = 3
"""How often a batch, a trial or a node's worker is started before it is given up."""
_BATCH_PROMPTS = (64, 1024)
"""A smaller batch wastes a worker's speed, and a larger one leaves the others idle at the end."""
_PATIENCE = 300.0
"""Seconds without any worker before the run is left incomplete."""
_FILE_PART = 64 << 20


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    """Join the cluster whose head is at `HOST:PORT`, or with `local` start one on this machine's loopback."""
    require("ray", "ray", purpose="--ray")
    on_loopback = address == "local" or _reach(address)
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
    if on_loopback:
        # Despite its name, this is what keeps Ray from looking for the machine's outside address.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, environment))
        import ray

        if ray.is_initialized():
            raise InputError(f"--ray {address}: this process has joined a cluster; call ray.shutdown() first")
        if on_loopback:
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard and usage reporting off, Ray's API server asks cloud metadata addresses
        # where it is running. Nothing here needs that server.
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        stack.callback(ray.shutdown)
        try:
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(
                f"--ray {address}: could not join ({_last_line(error)}); "
                "run this on one of the cluster's nodes, with the cluster's versions of Python and Ray"
            ) from error
        yield Cluster()


def _reach(address: str) -> bool:
    """Fail at once where Ray would retry for minutes, and say whether the head is on loopback."""
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError(address)
    except ValueError as error:
        raise InputError(f"--ray {address}: write the head node's HOST:PORT, or local") from error
    try:
        with socket.create_connection((parts.hostname, parts.port), timeout=10) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except OSError as error:
        raise InputError(
            f"--ray {address}: nothing answers there ({error.strerror or error}); "
            "start the cluster with `ray start --head`, or use --ray local"
        ) from error


class Cluster:
    """The two steps of a study that run on other machines. Get one from `connect`."""

    def generate(self, model: LocalModel, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        """As `model.generate`, with a worker on each GPU or, where there are none, on each node."""
        dispatcher = _Dispatcher(model, requests)
        try:
            yield from dispatcher.answers()
        finally:
            dispatcher.stop_workers()

    def spread(self, function: Callable[["Job"], "Result"], jobs: list["Job"]) -> Iterator["Result"]:
        """As `map`, with a task for each baseline job. The jobs' one data set is sent once to a node."""
        import ray

        gpus = int(jobs[0].device != "cpu")
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_ATTEMPTS - 1)(_run_job)
        data = ray.put(jobs[0].data)
        running = deque(task.remote(function, replace(job, data=None), data) for job in jobs)  # type: ignore[arg-type]
        try:
            while running:
                _await_resources(running[0], "GPU" if gpus else "CPU")
                yield _fetch(running.popleft())
        except _LostError as error:
            raise IncompleteError(
                f"a {jobs[0].name} trial was lost {_ATTEMPTS} times ({error}). The same command runs the rest"
            ) from error
        finally:
            for reference in running:
                ray.cancel(reference, force=True)


def _run_job(function: Callable[["Job"], "Result"], job: "Job", data: Any) -> "Result":
    return function(replace(job, data=data))


def _await_resources(reference: Any, resource: str) -> None:
    """Wait for a task, unless the cluster stays without a node that could run it."""
    import ray

    while not ray.wait([reference], timeout=_PATIENCE)[0]:
        if not ray.cluster_resources().get(resource):
            raise IncompleteError(f"no node of the cluster has a {resource}: add one, and run this again")


class _LostError(Exception):
    """A process or a node died, so the same work may succeed elsewhere."""


def _fetch(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ray.exceptions.RayError):
            raise _LostError(_last_line(error.cause)) from error
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise _LostError(_last_line(error)) from error


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2][:200]


class _Worker:
    """One copy of the model, in a process of its own."""

    def load(
        self, release: str, config: ModelConfig, titles: Sequence[str], files: Any, threads: int
    ) -> None:
        import ray

        if (here := version("recaudit")) != release:
            raise InputError(f"node {socket.gethostname()} has recaudit {here}: install {release} there")
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, part in files:
                with (Path(folder) / name).open("ab") as file:
                    file.write(ray.get(part))
            self._model = LocalModel(config.model_copy(update={"model": folder}) if files else config, titles)
            self._model.load(threads)

    def generate(self, indexes: list[int], requests: list[Request]) -> Iterator[tuple[int, Answer]]:
        for place, answer in self._model.generate(requests):
            yield indexes[place], answer


@dataclass
class _Batch:
    unanswered: set[int]
    attempts: int = 0


@dataclass
class _Slot:
    """A worker, and what the driver waits for from it: its start, its model, or its batch's answers."""

    actor: Any
    threads: int
    awaited: Any
    started: bool = False
    batch: _Batch = field(default_factory=lambda: _Batch(set()))


class _Dispatcher:
    """Keeps a worker in every place that the cluster has, and a batch of whole families with every worker."""

    def __init__(self, model: LocalModel, requests: Sequence[Request]) -> None:
        import ray

        self._model, self._requests = model, requests
        self._families = deque([i for same in family for i in same] for family in families(requests))
        self._unsent = self._unanswered = len(requests)
        self._retries: deque[_Batch] = deque()
        self._slots: dict[tuple[str, int], _Slot] = {}
        self._starts: Counter[tuple[str, int]] = Counter()
        self._last_loss = "none has started"
        # The journal files each answer under the driver's version and dtype, so workers may not choose.
        pinned = {"revision": model.checkpoint.commit, "dtype": model.dtype}
        self._config = model.config.model_copy(update=pinned)
        self._titles = ray.put(model.titles)
        self._files = []
        for path in model.checkpoint.files():
            with path.open("rb") as file:
                while part := file.read(_FILE_PART):
                    self._files.append((path.name, ray.put(part)))

    def answers(self) -> Iterator[tuple[int, Answer]]:
        import ray

        checked, had_worker = -1.0, time.monotonic()
        while self._unanswered:
            now = time.monotonic()
            if now - checked > 1:
                self._start_workers()
                checked = now
            if any(slot.started for slot in self._slots.values()):
                had_worker = now
            elif now - had_worker > _PATIENCE:
                raise IncompleteError(f"the cluster has had no free node for minutes ({self._last_loss})")
            for slot in self._slots.values():
                if slot.awaited is None and (self._retries or self._families):
                    self._assign(slot)
            awaited = {slot.awaited: place for place, slot in self._slots.items() if slot.awaited is not None}
            if not awaited:
                time.sleep(1)
            for ready in ray.wait(list(awaited), timeout=1)[0]:
                try:
                    yield from self._receive(self._slots[awaited[ready]])
                except _LostError as error:
                    self._lose(awaited[ready], str(error))

    def stop_workers(self) -> None:
        import ray

        while self._slots:
            ray.kill(self._slots.popitem()[1].actor)

    def _start_workers(self) -> None:
        """Start the workers that are missing, on nodes that have just joined too."""
        import ray

        listed = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = {node["NodeID"]: node["Resources"] for node in listed if node["Alive"]}
        for place in [place for place in self._slots if place[0] not in nodes]:
            self._lose(place, "its node died")
        has_gpus = any(resources.get("GPU") for resources in nodes.values())
        gpus = int(has_gpus and self._config.device != "cpu")
        places = []
        for node, resources in nodes.items():
            cpus = int(resources.get("CPU", 0))
            count = int(resources.get("GPU", 0)) if gpus else min(cpus, 1)
            for place in ((node, number) for number in range(count)):
                places.append(place)
                if place not in self._slots and self._starts[place] < _ATTEMPTS:
                    self._starts[place] += 1
                    options = {"num_cpus": cpus // count, "num_gpus": gpus}
                    worker: Any = ray.remote(_Worker)
                    actor = worker.options(**options, label_selector={"ray.io/node-id": node}).remote()
                    self._slots[place] = _Slot(actor, max(cpus // count, 1), actor.__ray_ready__.remote())
        if places and not self._slots:
            raise IncompleteError(f"every node's worker died {_ATTEMPTS} times ({self._last_loss})")

    def _assign(self, slot: _Slot) -> None:
        if self._retries:
            slot.batch = self._retries.popleft()
        else:
            fewest, most = _BATCH_PROMPTS
            workers = len(self._slots)
            size = min(max(self._unsent / workers, min(fewest, len(self._requests) / workers)), most)
            slot.batch = _Batch(set())
            while self._families and len(slot.batch.unanswered) < size:
                slot.batch.unanswered.update(self._families.popleft())
            self._unsent -= len(slot.batch.unanswered)
        slot.batch.attempts += 1
        indexes = sorted(slot.batch.unanswered)
        slot.awaited = slot.actor.generate.remote(indexes, [self._requests[index] for index in indexes])

    def _receive(self, slot: _Slot) -> Iterator[tuple[int, Answer]]:
        if slot.batch.unanswered:
            index, answer = _fetch(next(slot.awaited))
            slot.batch.unanswered.remove(index)
            self._unanswered -= 1
            if not slot.batch.unanswered:
                slot.awaited = None
            yield index, answer
            return
        _fetch(slot.awaited)
        slot.awaited = None
        if not slot.started:
            slot.started = True
            model = (self._config, self._titles, self._files)
            slot.awaited = slot.actor.load.remote(version("recaudit"), *model, slot.threads)

    def _lose(self, place: tuple[str, int], cause: str) -> None:
        import ray

        slot, self._last_loss = self._slots.pop(place), cause
        ray.kill(slot.actor)
        if slot.batch.unanswered:
            if slot.batch.attempts == _ATTEMPTS:
                raise IncompleteError(f"{_ATTEMPTS} workers died on one batch of prompts ({cause})")
            self._retries.append(slot.batch)
