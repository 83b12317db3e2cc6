"""The command `flower`, which runs Celery's monitor."""

import secrets

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from orchestrator import environment
from orchestrator.celery import app, broker_error
from orchestrator.management.base import ProductCommand
from orchestrator.services import web
from worker.protocol.broker import embedded_broker_directory


class Command(ProductCommand):
    help = "Runs Flower, read-only and behind a password, to watch the robots' Celery workers."
    example = "orchestrator flower --port 5555"
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
        parser.add_argument("--port", type=int, default=5555)

    def handle(self, host: str, port: int, **_: object) -> None:
        # Flower is slow to import, and `orchestrator --help` imports every command.
        from flower.app import Flower
        from flower.urls import settings as flower_settings
        from tornado.options import options

        if embedded_broker_directory(settings.BROKER_URL):
            raise CommandError("Flower needs Redis. Set ORCHESTRATOR_BROKER_URL to the same value as on the server.")
        problem = broker_error()
        if problem:
            raise CommandError(f"The broker in ORCHESTRATOR_BROKER_URL cannot be used: {problem}")
        web.listen(host, port).close()  # This gives a clear error if the port is in use.
        configured_password = environment.read("FLOWER_PASSWORD")
        password = configured_password or secrets.token_urlsafe(12)
        options.address = host
        options.port = port
        options.basic_auth = [f"admin:{password}"]
        options.read_only = True
        options.enable_events = False
        flower = Flower(capp=app, options=options, **flower_settings)
        flower.start_http_server()
        self.stdout.write(f"Flower is at http://{host}:{port}/. Log in as admin.")
        if configured_password:
            self.stdout.write("The password is ORCHESTRATOR_FLOWER_PASSWORD.")
        else:
            self.stdout.write(f"Password: {password}")
        self.stdout.flush()
        flower.start()
