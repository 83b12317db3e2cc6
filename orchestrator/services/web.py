"""The web service, which serves the console and the API through waitress."""

import errno
import gc
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

import waitress
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import reverse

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


def serve(host: str, port: int, on_listening: Callable[[], None]) -> None:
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
    on_listening()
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
