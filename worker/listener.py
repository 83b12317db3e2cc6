"""The robot's Celery worker, on its own queue and those of its groups."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from celery import Celery
from kombu import Exchange, Queue

from worker.protocol.broker import CHECK_IN, RUN_JOB, WORKER_OPTIONS, celery_settings, folder_of

logger = logging.getLogger(__name__)

# Threads are made as needed. There must be more than slots, or a stop request would wait behind the jobs.
THREADS = 256


def _queue(name: str) -> Queue:
    # The robot's broker login may only consume.
    return Queue(name, Exchange(name, no_declare=True), name, no_declare=True)


class Listener:
    def __init__(
        self,
        name: str,
        broker_url: str,
        queues: list[str],
        *,
        on_offer: Callable[[int], None],
        on_news: Callable[[], None],
    ) -> None:
        self.app = Celery("robot", fixups=[])
        self.app.set_default()  # The threads of the pool look their tasks up there.
        self.app.conf.update(
            celery_settings(broker_url), task_queues=[_queue(queue) for queue in queues], task_default_queue=queues[0]
        )

        self.reports_to_flower = not folder_of(broker_url)

        @self.app.task(name=RUN_JOB, shared=False)
        def run_job(job_id: int) -> None:
            on_offer(job_id)

        @self.app.task(name=CHECK_IN, shared=False)
        def check_in() -> None:
            on_news()

        self.name, self.queues = name, set(queues)
        self._worker: Any = None
        self._thread = threading.Thread(target=self._work, name="celery", daemon=True)
        self._on_ready = on_news

    def start(self) -> None:
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_connected(self) -> bool:
        consumer = self._worker and self._worker.consumer
        return bool(consumer and consumer.connection and consumer.task_consumer)

    def _work(self) -> None:
        self._worker = self.app.WorkController(
            hostname=f"robot@{self.name}",
            concurrency=THREADS,
            task_events=self.reports_to_flower,
            without_heartbeat=not self.reports_to_flower,
            heartbeat_interval=10,
            ready_callback=lambda _: self._on_ready(),
            **WORKER_OPTIONS,
        )
        self._worker.start()

    def listen_to(self, queues: list[str]) -> None:
        if not self.is_connected:
            return
        consumer = self._worker.consumer
        for name in set(queues) - self.queues:
            self.app.amqp.queues.add(_queue(name))
            consumer.call_soon(consumer.add_task_queue, name)
        for name in self.queues - set(queues):
            consumer.call_soon(consumer.cancel_task_queue, name)
        self.queues = set(queues)
