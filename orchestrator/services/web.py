"""The web service, which serves the console and the API through waitress."""

import errno
import gc
import logging
import socket
import threading
import time
from typing import Any

import waitress
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection
from django.urls import reverse

from orchestrator.db.outages import outage_message
from orchestrator.services.heartbeat import MAX_GAP, ServiceHeartbeat

logger = logging.getLogger(__name__)

THREADS = 8
# A connection that worked this many seconds ago needs no check. No database restarts so quickly.
MAX_UNCHECKED_IDLE_TIME = 0.1


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ValidationError(f"Port {port} is in use. Choose another with --port.") from None
        raise ValidationError(f"Cannot listen on {host}, port {port}: {error}") from None


def _beat_forever() -> None:
    """The reaper needs this heartbeat: a silent robot is lost only if the web service was there to hear it."""
    max_gap = min(MAX_GAP, settings.LOST_AFTER / 2)
    while True:
        try:
            close_old_connections()
            ServiceHeartbeat.beat(ServiceHeartbeat.WEB, max_gap)
        except DatabaseError as error:
            logger.warning(outage_message(error))
        time.sleep(max_gap.total_seconds() / 3)


class ConnectionCheckSkipper(threading.local):
    """Saves a busy thread the query with which Django checks its database connection in each request.

    Django has no documented way to do this. tests/orchestrator/services/test_web.py fails if `health_check_done`
    stops working.
    """

    last_request_at = 0.0

    def on_request_finished(self, **_: object) -> None:
        self.last_request_at = time.monotonic()

    def on_request_started(self, **_: object) -> None:
        if time.monotonic() - self.last_request_at < MAX_UNCHECKED_IDLE_TIME:
            connection.health_check_done = True


def serve(host: str, port: int) -> None:
    application = get_wsgi_application()
    reverse(settings.LOGIN_URL)  # This loads every view now, so that the first request is not slow.
    # What has been loaded so far is never freed. Scanning it for garbage would stop all requests for 50 ms.
    gc.freeze()
    skipper = ConnectionCheckSkipper()
    request_started.connect(skipper.on_request_started)
    request_finished.connect(skipper.on_request_finished)
    proxy_options: dict[str, Any] = {}
    if settings.TRUSTED_PROXY:
        proxy_options["trusted_proxy"] = settings.TRUSTED_PROXY
        proxy_options["trusted_proxy_headers"] = "x-forwarded-for x-forwarded-proto"
    sockets = [listen(host, port)]
    threading.Thread(target=_beat_forever, name="heartbeat", daemon=True).start()
    waitress.serve(
        application,
        sockets=sockets,
        threads=THREADS,
        connection_limit=2000,
        asyncore_use_poll=True,
        max_request_body_size=settings.MAX_FILE_SIZE + 2**20,
        ident="Robot Orchestrator",
        **proxy_options,
    )
