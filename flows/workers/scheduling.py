"""Sharing jobs among the workers of a pool. Nothing here needs Prefect."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from queue import PriorityQueue
from typing import Any, Self

from wq_models.ensemble.blocks import Block
from wq_models.ensemble.member import MemberJob, MemberResult
from wqcast.flows.workers.jobs import Job, WorkerLost
from wqcast.flows.workers.local_pool import InProcess, Pool

Parts = list[Future[MemberResult]]


class Scheduler:
    """Jobs start in the order in which they are given. Each busy worker has a thread here that waits for it.

    Use it in a `with` block. An exception there abandons the jobs in hand, and those that wait.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool, self.stopping = pool, False
        self._free: PriorityQueue[int] = PriorityQueue()
        # An executor cannot grow, so there is a new one whenever the pool has.
        self._size, self._threads = 0, list[ThreadPoolExecutor]()
        self._joining = ThreadPoolExecutor()
        self._early: list[tuple[MemberJob, Future[MemberResult]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self.stopping = True
            for threads in self._threads:
                threads.shutdown(wait=False, cancel_futures=True)
            self.pool.close()
        for threads in (*self._threads, self._joining):
            threads.shutdown()

    def run(self, jobs: Sequence[Job[Any]], group: str, after_each: Callable[[], None] | None = None) -> list[Any]:
        """The jobs' results, in the jobs' order."""
        results: dict[int, Any] = {}
        for index, result in self._finished(jobs, group):
            results[index] = result
            if after_each:
                after_each()
        return [results[index] for index in range(len(jobs))]

    def start_early(self, jobs: Sequence[MemberJob], group: str) -> None:
        """Start jobs that need no saved state. `run` takes their results when it is given the same jobs."""
        if not isinstance(self.pool, InProcess):
            self._count_workers()
            self._early += [(job, self._start(job, group)) for job in jobs]

    def _run_job(self, worker: int, job: Job[Any], group: str) -> Any:
        try:
            return self.pool.run(worker, job)
        except WorkerLost:
            return job.failed("its worker died; if memory is short, use fewer workers")

    def _run_block(self, worker: int, job: MemberJob, block: Block, group: str) -> MemberResult:
        # The block's history is cut only once a worker is free, so that few are in memory at a time.
        return self._run_job(worker, job.part(block), group)

    def _join(self, parts: Parts, job: MemberJob, group: str) -> MemberResult:
        return job.joined([part.result() for part in parts])

    def _finished(self, jobs: Sequence[Job[Any]], group: str) -> Iterator[tuple[int, Any]]:
        """Each job's index and result, as it finishes."""
        if isinstance(self.pool, InProcess):
            yield from enumerate(self._run_job(0, job, group) for job in jobs)
            return
        self._count_workers()
        waiting = {self._started_early(job) or self._start(job, group): index for index, job in enumerate(jobs)}
        while waiting:
            # With a timeout, because Windows cannot interrupt a wait that has none.
            for future in wait(waiting, 1, FIRST_COMPLETED).done:
                yield waiting.pop(future), future.result()

    def _count_workers(self) -> None:
        """Take on the workers that are new, as a cluster's may be at any time."""
        if (size := self.pool.size) > self._size:
            for worker in range(self._size, size):
                self._free.put(worker)
            self._size = size
            self._threads.append(ThreadPoolExecutor(size))

    def _started_early(self, job: Job[Any]) -> Future[MemberResult] | None:
        for at, (early, _) in enumerate(self._early):
            if isinstance(job, MemberJob) and early.history is job.history and early.brief == job.brief:
                future = self._early.pop(at)[1]
                return None if job.hindcast else future
        return None

    def _start(self, job: Job[Any], group: str) -> Future[Any]:
        if not (isinstance(job, MemberJob) and len(blocks := job.blocks()) > 1):
            return self._queue(self._run_job, job, group)
        parts = [self._queue(self._run_block, job, block, group) for block in blocks]
        return self._joining.submit(copy_context().run, self._join, parts, job, group)

    def _queue(self, work: Callable[..., Any], *arguments: object) -> Future[Any]:
        """Call `work` with the lowest free worker, so that few workers have to load the pretrained model."""

        def with_worker() -> Any:
            worker = self._free.get()
            try:
                return work(worker, *arguments)
            finally:
                self._free.put(worker)

        return self._threads[-1].submit(copy_context().run, with_worker)
