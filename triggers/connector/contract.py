"""What a connector is. A package adds one through the entry point `robot_orchestrator.connectors`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, ClassVar

from django.core.exceptions import ValidationError

from orchestrator.outbound.errors import PollError
from orchestrator.text.words import suggestion

if TYPE_CHECKING:
    from triggers.connector.models import Connection

__all__ = ["Change", "Connector", "Happening", "PollError"]

GENERIC_EVENTS = ("created", "updated", "deleted")
Record = dict[str, Any]


@dataclass(frozen=True)
class Change:
    event: str  # created, updated or deleted
    record: Record
    previous: Record | None = None


@dataclass(frozen=True)
class Happening:
    """Something that happens at a time, rather than by a change. It fires at the first poll after `at`."""

    event: str
    record_id: str
    record: Record
    at: datetime


class Connector:
    """Knows one kind of service. It reads records; comparing them and firing is done for it."""

    label: ClassVar[str]
    # Which of a connection's fields it uses: url, auth, login, password, header, oauth, objects, options.
    uses: ClassVar[tuple[str, ...]] = ("url", "password", "options")
    url_is_secret: ClassVar[bool] = False
    administrators_only: ClassVar[bool] = False
    # Record types that it always has. Otherwise the connection lists them, with these keys.
    fixed_objects: ClassVar[tuple[str, ...]] = ()
    object_keys: ClassVar[dict[str, Any]] = {}  # each with its default; None is required
    events: ClassVar[tuple[str, ...]] = ()  # its predefined ones

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection

    def check(self) -> None:
        """Raises ValidationError for a connection that cannot work. It must not use the network."""

    def read(self, name: str, since: datetime | None) -> Iterable[tuple[Any, Record]]:
        """Each record of one object, with its id. It must raise PollError rather than stop short.

        `since` is when the last good poll began. It matters only if `reads_all` is false.
        """
        raise NotImplementedError

    def reads_all(self, name: str) -> bool:
        """If not, a record that is missing is unchanged rather than deleted."""
        return True

    def may_miss_records(self) -> bool:
        """After a read: whether a change during it could have hidden a record, as one can between pages."""
        return False

    def events_of(self, name: str, change: Change) -> Iterable[str]:
        """The predefined events that a change is."""
        return ()

    def happenings(self, name: str, start: datetime, end: datetime) -> Iterable[Happening]:
        """Called after `read`."""
        return ()

    @property
    def object_names(self) -> list[str]:
        return [*self.fixed_objects, *(entry["name"] for entry in self.connection.object_list)]

    def settings_of(self, name: str) -> dict[str, Any]:
        return self.object_keys | next((entry for entry in self.connection.object_list if entry["name"] == name), {})

    def check_objects(self) -> Iterator[str]:
        for entry in self.connection.object_list:
            for key in entry.keys() - {"name", *self.object_keys}:
                yield f"{entry['name']}: there is no {key}.{suggestion(key, self.object_keys)}"
            for key, value in self.settings_of(entry["name"]).items():
                if value is None or not isinstance(value, type(self.object_keys.get(key) or value)):
                    yield f"{entry['name']}: give {key}{'' if value is None else ' in another form'}."
        if not self.object_names:
            yield f"List at least one, with name and {', '.join(self.object_keys)}."


@cache
def installed() -> dict[str, type[Connector]]:
    return {
        point.name: point.load()
        for point in sorted(entry_points(group="robot_orchestrator.connectors"), key=lambda p: p.name)
    }


def choices() -> list[tuple[str, str]]:
    return [(name, connector.label) for name, connector in installed().items()]


def require_web_address(url: str) -> None:
    if not url.startswith(("https://", "http://")):
        raise ValidationError({"url": "It must start with https:// or http://."})
