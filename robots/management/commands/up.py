import os
import signal
import threading
import time
from http.client import HTTPConnection, HTTPException
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.db import connection
from django.utils.module_loading import import_string

from orchestrator.celery import broker_problem
from orchestrator.embedded import setup, supervisor, web
from orchestrator.embedded.supervisor import Service
from orchestrator.management.base import ProductCommand
from robots.local import LocalRobot
from robots.models.robots import MAX_SLOTS

ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Command(ProductCommand):
    help = "Sets up on first use, then runs the whole server and a robot named local."
    example = "orchestrator up --demo"
    needs_database = False  # Not before the port is known to be free.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--slots", type=int, help="jobs that local runs at once; 2 until changed")
        parser.add_argument("--no-robot", action="store_true", help="run no robot, as in production")
        parser.add_argument("--demo", action="store_true", help="add examples that fire within seconds")

    def handle(self, host: str, port: int, slots: int | None, no_robot: bool, demo: bool, **_: Any) -> None:
        if slots is not None and not 1 <= slots <= MAX_SLOTS:
            raise CommandError(f"--slots must be from 1 to {MAX_SLOTS}.")
        with web.listen(host, port) as probe:
            port = probe.getsockname()[1]
        if problem := broker_problem():
            raise CommandError(f"The broker in ORCHESTRATOR_BROKER_URL cannot be used: {problem}")
        setup.prepare_database()
        setup.check_vault_key()
        address = ANY_ADDRESS.get(host, host)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        local = None if no_robot else LocalRobot(slots)
        if demo:
            import_string(settings.DEMO)()
        password = setup.create_administrator()
        connection.close()

        self.stdout.write(f"Robot Orchestrator is starting at {settings.PUBLIC_URL or url}/")
        if password:
            self.stdout.write(f"Log in as admin. This is shown only once.\nPassword: {password}")
        self.stdout.flush()
        environment = os.environ | {"ORCHESTRATOR_ALLOWED_HOSTS": " ".join([*settings.ALLOWED_HOSTS, address])}
        if local:
            environment["ORCHESTRATOR_ROBOT_READY_FILE"] = str(local.ready_file)
        serve = ["orchestrator", "serve", "--host", host, "--port", str(port)]
        server = [Service(part, [*serve, part], environment) for part in ("web", "beat", "clock", "poll")]
        threading.Thread(target=self._announce_when_healthy, args=[address, port], daemon=True).start()
        # The robot ends first, so that it can still report its jobs.
        self._supervise([[local.service(url)] if local else [], server])

    def _supervise(self, stages: list[list[Service]]) -> None:
        received: list[int] = []
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):  # nohup
                signal.signal(number, lambda number, _: received.append(number))
        supervisor.log_to(settings.HOME / "logs" / "server.log")
        supervisor.supervise(stages, should_end=lambda: bool(received))

    def _announce_when_healthy(self, address: str, port: int) -> None:
        while not _is_healthy(address, port):
            time.sleep(0.3)
        self.stdout.write("Ready. Ctrl-C ends it.")
        self.stdout.flush()


def _is_healthy(address: str, port: int) -> bool:
    http = HTTPConnection(address, port, timeout=5)
    try:
        http.request("GET", "/healthz")
        return http.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        http.close()
