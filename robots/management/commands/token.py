from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser
from django.db import transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Token, UserToken
from orchestrator.management.base import ProductCommand, find
from orchestrator.services.setup import administrator
from orchestrator.times.notation import parse_duration
from robots.models import Robot, RobotToken


class Command(ProductCommand):
    help = "Prints a new token for a user or a robot."
    example = "orchestrator token --robot finance-1"

    def add_arguments(self, parser: CommandParser) -> None:
        whose = parser.add_mutually_exclusive_group(required=True)
        whose.add_argument("user", nargs="?")
        whose.add_argument("--robot", metavar="NAME")
        parser.add_argument("--label", default="", help="what it is for")
        parser.add_argument("--expires-after", metavar="DURATION", help="such as 90d; by default never")

    @transaction.atomic
    def handle(self, user: str | None, robot: str | None, label: str, expires_after: str | None, **_: Any) -> None:
        fields = {"label": label[:200], "expires_at": expires_after and timezone.now() + parse_duration(expires_after)}
        token: Token
        if robot is not None:
            token, secret = RobotToken.issue(robot=find(Robot, robot), **fields)
        else:
            is_first_use = user == "admin" and not User.objects.filter(is_superuser=True).exists()
            if not (owner := administrator() if is_first_use else User.objects.filter(username=user).first()):
                raise CommandError(f"There is no user named {user!r}.")
            token, secret = UserToken.issue(user=owner, **fields)
        audit.record(Caller.command_line(), "created", token)
        self.stdout.write(secret)
