"""Handing jobs to the workers of the pool, each job as a task run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from prefect import task

from wq_models.ensemble.blocks import Block
from wq_models.ensemble.member import MemberJob, MemberResult
from wqcast.flows.runtime.failures import RetryableFailure, TaskRunFailed
from wqcast.flows.runtime.task_runs import stage, without_task_runs
from wqcast.flows.workers.jobs import Job, WorkerLost
from wqcast.flows.workers.local_pool import pool_for
from wqcast.flows.workers.scheduling import Parts, Scheduler
from wqcast.tasks.project import Project


class Workers(Scheduler):
    """Gives each job one task run, however many blocks it is done in."""

    def _run_job(self, worker: int, job: Job[Any], group: str) -> Any:
        return _train(self, worker, job, group)

    def _run_block(self, worker: int, job: MemberJob, block: Block, group: str) -> MemberResult:
        with without_task_runs():
            return super()._run_block(worker, job, block, group)

    def _join(self, parts: Parts, job: MemberJob, group: str) -> MemberResult:
        return _train_in_blocks(partial(super()._join, parts, job, group), job, group)


def _unless_failed(result: Any) -> Any:
    if failure := getattr(result, "failure", None):
        raise TaskRunFailed(failure, result=result)
    return result


@stage
@task(name="train", task_run_name="train {group} {job.label}", retries=1)
def _train(crew: Workers, worker: int, job: Job[Any], group: str) -> Any:
    """Run one job. It is tried once more if its worker dies."""
    try:
        return _unless_failed(crew.pool.run(worker, job))
    except WorkerLost as lost:
        reason = str(lost) or "its worker died; if memory is short, lower operations.workers"
        if crew.stopping:
            raise TaskRunFailed("The run was stopped.", result=job.failed(reason)) from None
        raise RetryableFailure(reason, result=job.failed(reason)) from None


@stage
@task(name="train", task_run_name="train {group} {job.label}")
def _train_in_blocks(join: Callable[[], MemberResult], job: MemberJob, group: str) -> MemberResult:
    """The one task run of a job that is done in blocks."""
    return _unless_failed(join())


@contextmanager
def workers(project: Project) -> Iterator[Workers]:
    with pool_for(project) as pool, Workers(pool) as crew:
        yield crew
