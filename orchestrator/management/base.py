from argparse import SUPPRESS, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured, PermissionDenied, RequestDataTooBig, ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from orchestrator.config.fields import clean_name
from orchestrator.config.models import ConfigModel
from orchestrator.db.outages import OUTAGE_ERRORS, outage_message
from orchestrator.services.setup import prepare_database
from orchestrator.text.words import error_messages, suggestion

C = TypeVar("C", bound=ConfigModel)


class ProductCommand(BaseCommand):
    """Has an example in its help, works on a home never used, and refuses without a traceback."""

    example: str
    needs_database = True
    requires_system_checks: Any = []

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        epilog = f"example:\n  {self.example}"
        return super().create_parser(prog_name, subcommand, epilog=epilog, formatter_class=RawDescriptionHelpFormatter)

    def add_base_argument(self, parser: CommandParser, *args: Any, **kwargs: Any) -> None:
        if args != ("--version",):  # `publish` has its own.
            kwargs["help"] = SUPPRESS
            parser.add_argument(*args, **kwargs)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_database:
                prepare_database()
            return super().execute(*args, **options)
        except ValidationError as error:
            place = f"{options['file']}: " if options.get("file") else ""
            raise CommandError("\n".join(place + sentence for sentence in error_messages(error))) from error
        except (PermissionDenied, ImproperlyConfigured, RequestDataTooBig) as error:
            raise CommandError(error) from error
        except OUTAGE_ERRORS as error:
            raise CommandError(outage_message(error)) from error
        except OSError as error:
            raise CommandError(f"{error.filename}: {error.strerror}." if error.filename else error) from error

    def run_from_argv(self, argv: list[str]) -> None:
        self._called_from_command_line = True
        options = vars(self.create_parser(argv[0], argv[1]).parse_args(argv[2:]))
        try:
            self.execute(**options)
        except CommandError as error:
            if options["traceback"]:
                raise
            self.stderr.write(f"Error: {error}")
            raise SystemExit(error.returncode) from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None


def read_at_most(path: Path, limit: int) -> bytes:
    """One byte more than the limit, which is enough for the reader to refuse it."""
    with path.open("rb") as file:
        return file.read(limit + 1)


def find(model: type[C], name: str, **within: str) -> C:
    if found := model._default_manager.filter(name=clean_name(name), **within).first():
        return found
    hint = suggestion(name, model._default_manager.values_list("name", flat=True))
    raise CommandError(f"There is no {model._meta.verbose_name} named {name!r}.{hint}")
