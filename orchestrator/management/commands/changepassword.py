"""Replaces Django's `changepassword`, which does not say that the user still cannot log in."""

import getpass

from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.management.base import ProductCommand


class Command(ProductCommand, changepassword.Command):
    help = "Sets a user's password."
    example = "orchestrator changepassword admin"
    requires_migrations_checks = False  # `ProductCommand` applies the migrations.

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--activate", action="store_true", help="also let an inactive user log in again")

    def handle(self, username: str | None, activate: bool, **options: object) -> str:
        username = username or getpass.getuser()
        with audit.acting_as(Caller.command_line()):
            lines = [f"{super().handle(username=username, **options)}."]
            user = User.objects.get(username=username)
            if activate and not user.is_active:
                user.is_active = True
                user.save(update_fields=["is_active"])
                lines.append(f"{username} is active again.")
        if not user.is_active:
            lines.append(
                f"{username} is inactive, and cannot log in. "
                f"To change that, run: orchestrator changepassword {username} --activate"
            )
        elif not User.objects.filter(is_superuser=True, is_active=True).exists():
            lines.append("The server has no active administrator. To add one, run: orchestrator createsuperuser")
        return "\n".join(lines)
