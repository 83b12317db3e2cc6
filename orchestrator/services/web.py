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
from django.urls import get_resolver

from orchestrator.db.outages import outage_message
from orchestrator.services.heartbeat import LONGEST_PAUSE, ServiceHeartbeat

logger = logging.getLogger(__name__)

THREADS = 8
TRUSTED_FOR = 0.1  # seconds; less than any restart of the database takes


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ValidationError(f"Port {port} is in use. Choose another with --port.") from None
        raise ValidationError(f"Cannot listen on {host}, port {port}: {error}") from None


def _keep_pulse() -> None:
    """A robot's silence counts only while it could have been heard."""
    pause = min(LONGEST_PAUSE, settings.LOST_AFTER / 2)
    while True:
        try:
            close_old_connections()
            ServiceHeartbeat.beat(ServiceHeartbeat.WEB, pause)
        except DatabaseError as error:
            logger.warning(outage_message(error))
        time.sleep(pause.total_seconds() / 3)


class _RecentUse(threading.local):
    """Spares a busy thread the round trip by which Django checks its database connection in each request."""

    at = 0.0

    def note(self, **_: Any) -> None:
        self.at = time.monotonic()

    def skip_check(self, **_: Any) -> None:
        if time.monotonic() - self.at < TRUSTED_FOR:
            connection.health_check_done = True


def serve(host: str, port: int) -> None:
    application = get_wsgi_application()
    get_resolver().reverse_dict  # noqa: B018  Loads every view now, not in the first request.
    gc.freeze()  # All that stays for good, and going through it would stop every request for 50 ms.
    recent_use = _RecentUse()
    request_started.connect(recent_use.skip_check)
    request_finished.connect(recent_use.note)
    proxy: dict[str, Any] = {}
    if settings.TRUSTED_PROXY:
        proxy = {"trusted_proxy": settings.TRUSTED_PROXY, "trusted_proxy_headers": "x-forwarded-for x-forwarded-proto"}
    sockets = [listen(host, port)]
    threading.Thread(target=_keep_pulse, name="pulse", daemon=True).start()
    waitress.serve(
        application,
        sockets=sockets,
        threads=THREADS,
        connection_limit=2000,
        asyncore_use_poll=True,
        max_request_body_size=settings.MAX_FILE_SIZE + 2**20,
        ident="Robot Orchestrator",
        **proxy,
    )
