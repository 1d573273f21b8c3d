"""The pool that trains: a Prefect task run per target and model, each on one thread."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner

from wqcast.flows.sealed import Sealed
from wqcast.tasks.project import Project

Result = TypeVar("Result", covariant=True)


class Job(Protocol[Result]):
    """Work that carries all it needs. `run` reports its own failure in its result, and does not raise."""

    @property
    def label(self) -> str: ...

    def run(self) -> Result: ...

    def failed(self, reason: str) -> Result: ...


def _one_thread() -> None:
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"


@task(name="train", task_run_name="train {label}", cache_policy=NO_CACHE, persist_result=False)
def _train(job: Sealed[Job[Any]], label: str) -> Any:
    import torch

    torch.set_num_threads(1)
    return Sealed(job.value.run())


class Workers:
    def __init__(self, runner: TaskRunner[Any]) -> None:
        self._runner = runner

    def run(self, jobs: Sequence[Job[Any]], where: str) -> list[Any]:
        futures = [self._runner.submit(_train, {"job": Sealed(job), "label": f"{where} {job.label}"}) for job in jobs]
        return [future.result().value for future in futures]


@contextmanager
def workers(project: Project) -> Iterator[Workers]:
    with ProcessPoolTaskRunner(initializer=_one_thread) as runner:
        yield Workers(runner)
