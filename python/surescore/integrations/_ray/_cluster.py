"""Cells as Ray tasks and models as Ray actors. Ray schedules them."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from surescore._base.checks import check_range
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require
from surescore.integrations._ray import _scoring
from surescore.integrations._ray._connection import FIXED_SIZE, connected, host_and_port
from surescore.integrations._ray._store import Store, digest
from surescore.resampling import Workers
from surescore.resampling._workers import Arrays, CellFunction, Failure, run_cells
from surescore.results import Results
from surescore.scoring._task import TaskLike, load_task

# For a cell whose worker dies; one that raises is not tried again. They are counted here, because
# if Ray may retry a task at all, it retries without limit one that it killed for memory.
_ATTEMPTS = 3
_QUEUED_PER_CPU = 2  # Bounds the data that waits in Ray's object store.


class _Death(Failure):
    """The worker was lost, so the cell may yet succeed on another."""


class RayCluster(Workers):
    """Workers on Ray, for resampling, ranking, sweeps and scoring. Use it in a ``with`` block.

    Parameters
    ----------
    address
        The ``HOST:PORT`` of a cluster to join. By default, an instance is started on loopback and
        stopped at the end, unless the process is already connected to Ray.
    store
        A folder for finished cells, so that a rerun does only what is missing.
    scale_up_seconds
        How long `score` waits for a cluster to add a node that is large enough for a model.

    Attributes
    ----------
    n_run
        How many cells were sent to workers.
    n_reused
        How many were found in the store.

    Examples
    --------
    >>> with surescore.RayCluster() as cluster:
    ...     result = surescore.bootstrap(np.arange(101), n_resamples=200, rng=0, workers=cluster)
    >>> print(result.estimate, cluster.n_run)
    50.0 2
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        store: str | os.PathLike[str] | None = None,
        scale_up_seconds: float = 600,
    ) -> None:
        require("ray", "ray", purpose="Scaling out")
        if address is not None:
            host_and_port(address)
        check_range("scale_up_seconds", scale_up_seconds, 0, math.inf)
        self._scale_up_seconds = scale_up_seconds
        self._address, self._store = address, Store(store)
        self._exits = contextlib.ExitStack()
        self._connected: Any = None
        self.n_run = self.n_reused = 0

    def __enter__(self) -> Self:
        self._exits.enter_context(connected(self._address))
        import ray

        self._connected = ray
        return self

    def __exit__(self, *_: object) -> None:
        self._connected = None
        self._exits.close()

    def _map(
        self, function: CellFunction, cells: Iterable[tuple[Any, ...]], *shared: Any
    ) -> list[Arrays | Failure]:
        ray = self._ray
        remote = ray.remote(max_retries=0)(_run_cell)
        job, sent = digest(function, shared), None
        outcomes: dict[int, Arrays | Failure] = {}
        running: dict[Any, tuple[int, str | None, tuple[Any, ...], int]] = {}

        def collect(down_to: int) -> None:
            while len(running) > down_to:
                (done,), _ = ray.wait(list(running))
                index, key, cell, attempt = running.pop(done)
                outcome = self._fetch(done)
                if isinstance(outcome, _Death) and attempt < _ATTEMPTS:
                    running[remote.remote(sent, cell)] = index, key, cell, attempt + 1
                else:
                    outcomes[index] = self._finish(outcome, key)

        for index, cell in enumerate(cells):
            key = job and digest(job, cell)
            if (stored := self._reuse(key)) is not None:
                outcomes[index] = stored
                continue
            sent = sent or ray.put((function, shared))
            running[remote.remote(sent, cell)] = index, key, cell, 1
            collect(self._width())
        collect(0)
        return [outcomes[index] for index in range(len(outcomes))]

    def score(
        self,
        models: Sequence[str | os.PathLike[str]],
        tasks: Sequence[TaskLike],
        *,
        gpus_per_model: float = 0,
        cpus_per_model: int = 1,
        **options: Any,
    ) -> Results:
        """Score every model on every task, loading each model once.

        Parameters
        ----------
        models
            Hugging Face names, or folders that the workers can see.
        tasks
            Anything that `surescore.score` takes as a task.
        gpus_per_model, cpus_per_model
            What to ask Ray for. A fraction lets models share a GPU.
        **options
            Those of `surescore.score`.

        Returns
        -------
        Results
            All the scores. A pair that fails is warned of, and listed under ``"failures"`` in the
            last record of the provenance.
        """
        if isinstance(models, str) or isinstance(tasks, str) or not (models and tasks):
            raise InputError("models and tasks must each be a list that is not empty")
        ray, opened = self._ray, [load_task(task) for task in tasks]
        if len({task.name for task in opened}) < len(opened):
            raise InputError("two tasks have one name; give each its own with Task(name=...)")
        self._check_resources({"GPU": gpus_per_model, "CPU": cpus_per_model})
        options = _scoring.with_defaults({"device": None if gpus_per_model else "cpu"} | options)
        actor_class = ray.remote(num_gpus=gpus_per_model, num_cpus=cpus_per_model)(
            _scoring.ScoringActor
        )
        sources = list(dict.fromkeys(os.fspath(model) for model in models))
        task_keys, versions = [digest(task) for task in opened], _scoring.library_versions()
        outcomes: dict[tuple[str, str], Arrays | Failure] = {}
        running: dict[Any, tuple[Any, str, list[Any], int]] = {}

        def advance(actor: Any, source: str, left: list[Any], attempt: int = 1) -> None:
            """One task at a time, so that a crash is charged to that task alone."""
            if left:
                actor = actor or actor_class.remote(source, str(Path.cwd()), options)
                running[actor.run.remote(left[-1][0])] = actor, source, left, attempt
            elif actor:
                ray.kill(actor)

        def collect(down_to: int) -> None:
            while len(running) > down_to:
                (done,), _ = ray.wait(list(running))
                actor, source, left, attempt = running.pop(done)
                if isinstance(outcome := self._fetch(done), _Death):
                    ray.kill(actor)
                    actor = None
                    if attempt < _ATTEMPTS:
                        advance(None, source, left, attempt + 1)
                        continue
                task, key = left.pop()
                outcomes[source, task.name] = self._finish(outcome, key)
                advance(actor, source, left)

        for source in sources:
            model_key, left = digest(source, _scoring.fingerprint(source), options, versions), []
            for task, task_key in zip(opened, task_keys, strict=True):
                key = model_key and task_key and digest(model_key, task_key)
                if (stored := self._reuse(key)) is None:
                    left.append((task, key))
                else:
                    outcomes[source, task.name] = stored
            advance(None, source, left[::-1])
            collect(self._width())
        collect(0)
        pairs = [(source, task.name) for source in sources for task in opened]
        return _joined({" on ".join(pair): outcomes[pair] for pair in pairs})

    @property
    def _ray(self) -> Any:
        if self._connected is None:
            raise InputError("a RayCluster works only inside its `with` block")
        return self._connected

    def _width(self) -> int:
        return _QUEUED_PER_CPU * max(int(self._ray.cluster_resources().get("CPU", 0)), 1)

    def _check_resources(self, needed: dict[str, float]) -> None:
        """Ray would wait for ever for what no node has, and only some clusters can add one."""
        for name, count in needed.items():
            if not (0 <= count < math.inf and (count < 1 or count == int(count))):
                raise InputError(f"{name}s for a model are a fraction or a whole number: {count}")
        ray = self._ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if any(all(node.get(name, 0) >= needed[name] for name in needed) for node in nodes):
            return
        asked = " and ".join(f"{count:g} {name}s" for name, count in needed.items() if count)
        problem = f"a model asks for {asked}, but no node has so many"
        if any(FIXED_SIZE in node for node in nodes):
            raise InputError(problem)
        seconds = self._scale_up_seconds
        note = f"Waiting up to {seconds:g} s for the cluster to grow: {problem}."
        warnings.warn(note, SurescoreWarning, stacklevel=3)
        request = ray.util.placement_group([needed])  # Which an autoscaler acts on.
        try:
            if not ray.wait([request.ready()], timeout=seconds)[0]:
                raise InputError(f"{problem}, and none was added in {seconds:g} s")
        finally:
            ray.util.remove_placement_group(request)

    def _reuse(self, key: str | None) -> Arrays | None:
        stored = self._store.load(key)
        self.n_reused += stored is not None
        return stored

    def _fetch(self, reference: Any) -> Arrays | Failure:
        try:
            outcome: Arrays | Failure = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            last_line = str(error).strip().rpartition("\n")[2]
            return _Death(f"{type(error).__name__}: {last_line}")
        return outcome

    def _finish(self, outcome: Arrays | Failure, key: str | None) -> Arrays | Failure:
        self.n_run += 1
        if isinstance(outcome, Failure):
            return outcome
        self._store.save(key, outcome)
        return {name: array.copy() for name, array in outcome.items()}  # Out of Ray's memory.


def _run_cell(job: tuple[CellFunction, tuple[Any, ...]], cell: tuple[Any, ...]) -> Arrays | Failure:
    return run_cells(None, job[0], [cell], *job[1])[0]


def _joined(outcomes: dict[str, Arrays | Failure]) -> Results:
    failures = {name: one.reason for name, one in outcomes.items() if isinstance(one, Failure)}
    parts = [_scoring.unpack(one) for one in outcomes.values() if not isinstance(one, Failure)]
    notes = [f"{name} failed: {reason}" for name, reason in failures.items()]
    if not parts:
        raise InputError(f"nothing could be scored. {notes[0]}")
    notes += [note for part in parts for note in part.provenance[0]["warnings"]]
    for note in dict.fromkeys(notes):
        warnings.warn(note, SurescoreWarning, stacklevel=3)
    return Results(Results.concat(parts).to_arrow(), provenance={"failures": failures})
