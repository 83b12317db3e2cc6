"""The `orchestrator` command: Django's management utility, with the product's commands in front."""

import io
import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import ManagementUtility, get_commands, load_command_class

from worker.protocol.version import VERSION


class Utility(ManagementUtility):
    def main_help_text(self, commands_only: bool = False) -> str:
        from django.conf import settings

        ours = {name: app for name, app in sorted(get_commands().items()) if app in settings.PRODUCT_APPS}
        if commands_only:
            return "\n".join(ours)
        lines = [f"  {name:<25}{load_command_class(app, name).help}" for name, app in ours.items()]
        return "\n".join(
            [
                "usage: orchestrator COMMAND [--help]\n",
                *lines,
                "\nDjango's own commands work too, such as changepassword and shell.",
                "\nexample:\n  orchestrator up --demo",
            ]
        )


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "orchestrator.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:] == ["--version"]:
        sys.stdout.write(f"{VERSION}\n")
        return
    try:
        import orchestrator.settings  # noqa: F401  Django would hide a bad setting behind "unknown command".

        Utility(["orchestrator", *sys.argv[1:]]).execute()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
