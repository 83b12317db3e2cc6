import errno
import logging
import socket
import threading
import time
from typing import Any

import waitress
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.wsgi import get_wsgi_application
from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.urls import get_resolver

from orchestrator.pulse import LONGEST_PAUSE, Pulse

logger = logging.getLogger(__name__)

THREADS = 8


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
            Pulse.beat(Pulse.WEB, pause)
        except DatabaseError as error:
            logger.warning("The database does not answer: %s", str(error).strip())
        time.sleep(pause.total_seconds() / 3)


def serve(host: str, port: int) -> None:
    application = get_wsgi_application()
    get_resolver().reverse_dict  # noqa: B018  Loads every view now, not in the first request.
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
