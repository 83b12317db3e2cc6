import secrets
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from orchestrator import environment
from orchestrator.celery import app, broker_problem
from orchestrator.management.base import ProductCommand
from orchestrator.services import web
from worker.protocol.broker import folder_of


class Command(ProductCommand):
    help = "Runs Flower, read-only and behind a password, to watch the robots' Celery workers."
    example = "orchestrator flower --port 5555"
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
        parser.add_argument("--port", type=int, default=5555)

    def handle(self, host: str, port: int, **_: Any) -> None:
        from flower.app import Flower  # Slow to import, and --help loads every command.
        from flower.urls import settings as flower_settings
        from tornado.options import options

        if folder_of(settings.BROKER_URL):
            raise CommandError("Flower needs Redis. Set ORCHESTRATOR_BROKER_URL as the server has it.")
        if problem := broker_problem():
            raise CommandError(f"The broker in ORCHESTRATOR_BROKER_URL cannot be used: {problem}")
        web.listen(host, port).close()
        given = environment.variable("FLOWER_PASSWORD")
        password = given or secrets.token_urlsafe(12)
        options.address, options.port, options.basic_auth = host, port, [f"admin:{password}"]
        options.read_only, options.enable_events = True, False
        flower = Flower(capp=app, options=options, **flower_settings)
        flower.start_http_server()
        self.stdout.write(f"Flower is at http://{host}:{port}/. Log in as admin.")
        self.stdout.write("The password is ORCHESTRATOR_FLOWER_PASSWORD." if given else f"Password: {password}")
        self.stdout.flush()
        flower.start()
