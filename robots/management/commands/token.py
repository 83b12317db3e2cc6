"""The command `token`."""

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser
from django.db import transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Token, UserToken
from orchestrator.management.base import ProductCommand, get_by_name
from orchestrator.services.setup import get_or_create_admin
from orchestrator.times.notation import parse_duration
from robots.models import Robot, RobotToken


class Command(ProductCommand):
    help = "Prints a new token for a user or a robot."
    example = "orchestrator token --robot finance-1"

    def add_arguments(self, parser: CommandParser) -> None:
        owner = parser.add_mutually_exclusive_group(required=True)
        owner.add_argument("user", nargs="?")
        owner.add_argument("--robot", metavar="NAME")
        parser.add_argument("--label", default="", help="what the token is for")
        parser.add_argument("--expires-after", metavar="DURATION", help="such as 90d; by default never")

    @transaction.atomic
    def handle(self, user: str | None, robot: str | None, label: str, expires_after: str | None, **_: object) -> None:
        expires_at = timezone.now() + parse_duration(expires_after) if expires_after else None
        label = label[:200]
        token: Token
        if robot is not None:
            token, secret = RobotToken.issue(robot=get_by_name(Robot, robot), label=label, expires_at=expires_at)
        else:
            token, secret = UserToken.issue(user=_get_user(user), label=label, expires_at=expires_at)
        audit.record(Caller.command_line(), "created", token)
        self.stdout.write(secret)


def _get_user(username: str | None) -> User:
    if username == "admin" and not User.objects.filter(is_superuser=True).exists():
        return get_or_create_admin()  # The server has not been started yet.
    user = User.objects.filter(username=username).first()
    if user is None:
        raise CommandError(f"There is no user named {username!r}.")
    if not user.is_active:
        raise CommandError(f"The user {username!r} is inactive, so a token would not work.")
    return user
