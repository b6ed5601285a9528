"""An RQ worker that hands its jobs on instead of performing them, so that many run at once."""

import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rq import Queue, worker_registration
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.utils import now
from rq.worker import BaseWorker, WorkerStatus

from gateway.store.clients import StoreError, connect_blocking
from gateway.store.keys import QUEUE

log = logging.getLogger(__name__)

RECORD_SECONDS = 30
"""How long RQ's records outlive a dead worker."""
_BOOKS_SECONDS = 5
_QUIET_SECONDS = 2
_JOBS_A_TRIP = 50
_RUSH_SECONDS = 0.02
"""A job that comes so soon after another is likely to have more behind it."""


class ConcurrentWorker(BaseWorker):
    """`work` runs in a thread of its own. Only `finish` and `interrupt` are for other threads.

    RQ's records are brought up to date when the queue is quiet, or every few seconds if it never
    is. A job is listed as started only if it is still running then, after its first second.
    """

    def __init__(self, url: str, slots: int, hand_on: Callable[[str, str], object]) -> None:
        super().__init__(
            [QUEUE],
            connection=connect_blocking(url),
            serializer=JSONSerializer,
            worker_ttl=RECORD_SECONDS,
            prepare_for_work=False,
        )
        self.log = logging.getLogger("rq")
        self.taking = True
        self._hand_on = hand_on
        self._slots = threading.Semaphore(slots)
        self._running: dict[str, tuple[Job, Execution | None]] = {}
        self._backlog: deque[Job] = deque()
        """Dequeued, each with its slot, and about to be handed on."""
        self._taken_at: dict[str, float] = {}
        self._finished: deque[str] = deque()
        self._books_at = self._beat_at = self._dequeued_at = 0.0
        self._client_id: int | None = None
        self._nudged = threading.Event()
        self.parked = threading.Event()
        """Set once it has stopped taking jobs."""

    def finish(self, job_id: str) -> None:
        self._finished.append(job_id)
        self._slots.release()

    def interrupt(self, *, for_good: bool) -> None:
        """Take no more jobs, and end the wait for one."""
        self.taking, self._stop_requested = False, for_good
        if for_good:
            self._nudged.set()
        elif self._client_id is not None:
            with suppress(StoreError):
                self.connection.client_unblock(self._client_id)

    def bootstrap(self, *args: Any, **options: Any) -> None:
        """RQ's also sets up logging, and a thread for commands such as stop-job."""
        self.hostname, self.pid, self.birth_date = socket.gethostname(), os.getpid(), now()
        self.ip_address = "unknown"
        self._keep_books()

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        while not (self._backlog or self._stop_requested):
            is_due = time.monotonic() - self._books_at > _BOOKS_SECONDS
            if is_due or len(self._finished) >= _JOBS_A_TRIP:
                self._keep_books()
            if not self.taking:
                self.parked.set()
                self._nudged.wait(1)
            elif self._slots.acquire(timeout=1):
                self._dequeue()
        return (self._backlog.popleft(), self.queues[0]) if self._backlog else None

    def execute_job(self, job: Job, queue: Queue) -> None:
        self._running[job.id], self._taken_at[job.id] = (job, None), time.monotonic()
        try:
            (session,) = job.args
        except (DeserializationError, ValueError):
            log.warning("dropped a job that is not a wake-up", extra={"job": job.id})
            self.finish(job.id)
        else:
            self._hand_on(job.id, str(session))

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """RQ beats around every job. Here only `_keep_books` does, in its pipeline."""
        if pipeline is not None:
            super().heartbeat(timeout, pipeline)

    def check_for_suspension(self, burst: bool) -> None:
        """It would cost a round trip for each job."""

    def run_maintenance_tasks(self) -> None:
        """RQ would quit if Redis is away, and would look into each job that is not booked yet."""
        self._keep_books()
        with suppress(StoreError):
            super().run_maintenance_tasks()  # type: ignore[no-untyped-call]

    def teardown(self) -> None:
        if self._stop_requested:
            self._keep_books()
            self.register_death()  # type: ignore[no-untyped-call]

    def _install_signal_handlers(self) -> None:
        """Signals belong to the daemon's own thread."""

    def _dequeue(self) -> None:
        """Called with a slot. Those that get no job are given back."""
        slots = 1
        try:
            self._client_id = self._client_id or self.connection.client_id()
            patience = _QUIET_SECONDS if self._running else _BOOKS_SECONDS
            taken = Queue.dequeue_any(
                self.queues, patience, connection=self.connection, serializer=self.serializer
            )
            self._backlog.extend(taken[:1] if taken else ())
            if time.monotonic() - self._dequeued_at < _RUSH_SECONDS:
                while slots < _JOBS_A_TRIP and self._slots.acquire(blocking=False):
                    slots += 1
                self._backlog.extend(self._dequeue_many(slots - 1))
            self._dequeued_at = time.monotonic()
        except DequeueTimeout:
            self._keep_books()
        except StoreError:
            self._client_id = None
            self._nudged.wait(0.5)
        finally:
            if spare := slots - len(self._backlog):
                self._slots.release(spare)

    def _dequeue_many(self, most: int) -> list[Job]:
        """As RQ would, but in one write: taken singly, each job would wait for Redis's disk."""
        (queue,) = self.queues
        with self.connection.pipeline(transaction=False) as pipeline:
            for _ in range(min(most, queue.count)):
                pipeline.lmove(queue.key, queue.intermediate_queue_key)
            ids = [moved.decode() for moved in pipeline.execute() if moved]
        return list(filter(None, Job.fetch_many(ids, self.connection, self.serializer)))

    def _keep_books(self) -> None:
        self._books_at = time.monotonic()
        beat = self._books_at - self._beat_at > RECORD_SECONDS / 3
        if not (beat or self._running):
            return
        with suppress(StoreError), self.connection.pipeline(transaction=False) as pipeline:
            self._record_finished(pipeline)
            self._record_running(pipeline, beat)
            self.set_state(WorkerStatus.BUSY if self._running else WorkerStatus.IDLE, pipeline)
            if beat:
                self.heartbeat(RECORD_SECONDS, pipeline)
                # The record may have expired while Redis or this process stood still.
                pipeline.hset(self.key, mapping=self.serialize())
                worker_registration.register(self, pipeline)
            pipeline.execute()
            self._beat_at = self._books_at if beat else self._beat_at

    def _record_finished(self, pipeline: Any) -> None:
        while self._finished:
            if (job_id := self._finished.popleft()) not in self._running:
                continue  # A failover can hand a job out twice.
            job, execution = self._running.pop(job_id)
            del self._taken_at[job.id]
            if execution:
                execution.delete(job, pipeline)
            else:
                pipeline.lrem(self.queues[0].intermediate_queue_key, 1, job.id)
            pipeline.delete(job.key)
            self.increment_successful_job_count(pipeline)

    def _record_running(self, pipeline: Any, beat: bool) -> None:
        for job, execution in self._running.values():
            if execution is None and self._books_at - self._taken_at[job.id] > 1:
                started = Execution.create(job, RECORD_SECONDS, pipeline, worker_name=self.name)
                self._running[job.id] = (job, started)
                job.prepare_for_execution(self.name, pipeline)
                pipeline.lrem(self.queues[0].intermediate_queue_key, 1, job.id)
            elif execution and beat:
                execution.heartbeat(job.started_job_registry, RECORD_SECONDS, pipeline)
