"""The `orchestrator` command: Django's management utility, with a help text that lists the product's commands."""

import io
import os
import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import ManagementUtility, get_commands, load_command_class

from worker.protocol.version import VERSION


class Utility(ManagementUtility):
    def main_help_text(self, commands_only: bool = False) -> str:
        commands = _product_commands()
        if commands_only:
            return "\n".join(commands)
        lines = ["usage: orchestrator COMMAND [--help]\n"]
        for name, app in commands.items():
            lines.append(f"  {name:<25}{load_command_class(app, name).help}")
        lines.append("\nDjango's own commands work too, such as createsuperuser and shell.")
        lines.append("\nexample:\n  orchestrator up --demo")
        return "\n".join(lines)


def _product_commands() -> dict[str, str]:
    """The app of each command, by the command's name."""
    commands = dict(sorted(get_commands().items()))
    del commands["migrate"]  # We only add checks to Django's command, and users need not run it.
    return {name: app for name, app in commands.items() if app in settings.PRODUCT_APPS}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "orchestrator.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal cannot show must not crash a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:] == ["--version"]:
        sys.stdout.write(f"{VERSION}\n")
        return
    try:
        # Load the settings first, because Django would report a bad setting as "unknown command".
        import orchestrator.settings  # noqa: F401

        Utility(["orchestrator", *sys.argv[1:]]).execute()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
