import os
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.db import connection

from operations.demo import install as install_demo
from orchestrator.celery import broker_problem
from orchestrator.management.base import ProductCommand
from orchestrator.services import setup, supervisor, web
from orchestrator.services.supervisor import Service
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
            install_demo()
        password = setup.create_administrator()
        connection.close()

        self.stdout.write(f"Robot Orchestrator is starting at {settings.PUBLIC_URL or url}/")
        self.stdout.write(f"Its home is {settings.HOME}")
        if password:
            self.stdout.write(f"Log in as admin. This is shown only once.\nPassword: {password}")
        self.stdout.flush()
        environment = os.environ | {"ORCHESTRATOR_ALLOWED_HOSTS": " ".join([*settings.ALLOWED_HOSTS, address])}
        if local:
            environment["ORCHESTRATOR_ROBOT_READY_FILE"] = str(local.ready_file)
        parts = {"web": ["--host", host, "--port", str(port)], "clock": ["--with-beat"], "poll": []}
        server = [Service(part, ["orchestrator", "serve", part, *more], environment) for part, more in parts.items()]
        # The robot ends first, so that it can still report its jobs.
        stages = [[local.service(url)] if local else [], server]
        supervisor.take_over(supervisor.Plan(stages, settings.HOME / "logs" / "server.log", address, port))
