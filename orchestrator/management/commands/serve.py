import logging
import os
import signal
import socket
import threading
from typing import Any

from celery.beat import Service
from django.core.management.base import CommandParser
from django.db import connection

from orchestrator.celery import CLOCK_QUEUE, POLL_QUEUE, app
from orchestrator.management.base import ProductCommand
from orchestrator.services import setup
from worker import parent_watchdog
from worker.protocol.broker import WORKER_OPTIONS

logger = logging.getLogger(__name__)

WORKERS = {"clock": (CLOCK_QUEUE, 4), "poll": (POLL_QUEUE, 32)}


class Command(ProductCommand):
    help = "Runs one part of the server, where something else than `up` keeps the parts running."
    example = "orchestrator serve web --host 0.0.0.0"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", choices=["web", "beat", *WORKERS])
        parser.add_argument("--host", default="127.0.0.1", help="the address that web listens on")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--with-beat", action="store_true", help="run beat in the same process, to save memory")

    def handle(self, part: str, host: str, port: int, with_beat: bool, **_: Any) -> None:
        # Every part must survive kill -9, so none needs a slower way to end.
        parent_watchdog.watch(lambda: os._exit(0))
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        setup.check_vault_key()
        if part == "web":
            setup.ensure_administrator()
        connection.close()
        if with_beat:
            threading.Thread(target=_beat_or_exit, name="beat", daemon=True).start()
        if part == "web":
            from orchestrator.services import web

            web.serve(host, port)
        elif part == "beat":
            _beat()
        else:
            queue, threads = WORKERS[part]
            name = f"{part}-{os.getpid()}@{socket.gethostname()}"
            app.WorkController(hostname=name, queues=[queue], concurrency=threads, **WORKER_OPTIONS).start()


def _beat() -> None:
    Service(app, scheduler_cls=app.conf.beat_scheduler).start()


def _beat_or_exit() -> None:
    """A process whose beat has died must end, so that it is started again."""
    try:
        _beat()
    except Exception:
        logger.exception("Beat has failed")
    finally:
        os._exit(1)
