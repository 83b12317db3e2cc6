"""Connections, their triggers, and the records that the last poll has seen."""

import copy
from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from orchestrator.config.fields import DurationField, MappingField, NotationField, scalar_as_text
from orchestrator.text.json_value import JsonValue
from orchestrator.vault.fields import SecretField
from triggers.connector import contract
from triggers.engine.conditions import WithConditions
from triggers.engine.models import Trigger
from triggers.polling.oauth import OAUTH_FIELDS, Provider, WithOAuth

MAX_RECORD_ID = 500


class Auth(models.TextChoices):
    NONE = "none", "None"
    BASIC = "basic", "Login and password"
    BEARER = "bearer", "A bearer token"
    HEADER = "header", "A key in a header"
    OAUTH = "oauth", "OAuth2"


# The fields that each way of logging in requires. OAuth has checks of its own.
REQUIRED_AUTH_FIELDS: dict[str, tuple[str, ...]] = {
    Auth.BASIC: ("login", "password"),
    Auth.BEARER: ("password",),
    Auth.HEADER: ("header", "password"),
}


def validate_objects(objects: object) -> None:
    if not isinstance(objects, list) or not all(_has_name(entry) for entry in objects):
        raise ValidationError("Give a list in which each entry starts with '- name: ...'.")
    if len({entry["name"] for entry in objects}) < len(objects):
        raise ValidationError("Two objects have the same name.")


def _has_name(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)


class Connection(WithOAuth):
    """One account in another system, such as an API or a database."""

    connector = models.CharField(max_length=50, choices=contract.choices)
    url = SecretField("URL", blank=True, is_masked=False)
    auth = models.CharField("login by", max_length=10, choices=Auth, default=Auth.NONE)
    login = models.CharField(max_length=300, blank=True)
    header = models.CharField(
        max_length=100,
        blank=True,
        validators=[RegexValidator(r"^[A-Za-z0-9_-]+\Z")],
        help_text="The name of the header, such as X-Api-Key.",
    )
    password = SecretField("password, token or key", blank=True)
    # Users know this field as `objects`, but Django's manager has that name.
    object_list = models.JSONField(
        "objects",
        default=list,
        blank=True,
        validators=[validate_objects],
        help_text="The types of record to read, as a YAML list.",
    )
    options = MappingField(help_text="The connector's own settings, one NAME=value on each line.")
    poll_every = DurationField(
        default=timedelta(minutes=5),
        longest="24h",
        help_text="From 1m to 24h. One poll serves all the connection's triggers.",
    )

    sections = {"oauth": OAUTH_FIELDS}
    written_as = {"object_list": "objects"}
    poller = "triggers.connector.polling.poll_connection"

    @property
    def driver(self) -> contract.Connector:
        """A new instance of the connector, for this connection."""
        if self.connector not in contract.installed():
            raise contract.PollError(f"The connector {self.connector} is not installed on this server.")
        return contract.installed()[self.connector](self)

    def driver_with(self, object_settings: contract.Record) -> contract.Connector:
        """An instance of the connector that has these settings for one of the objects."""
        connection = copy.copy(self)
        connection.object_list = [
            object_settings if entry["name"] == object_settings["name"] else entry for entry in self.object_list
        ]
        return connection.driver

    @property
    def host(self) -> str:
        """The URL's scheme, host and port, without a login or password."""
        address = urlsplit(self.url)
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"

    def sample_of(self, name: str) -> list[contract.Record]:
        """Returns a few of the records that the last poll or test has read of this object."""
        return self.snapshots.filter(object=name).values_list("sample", flat=True).first() or []

    def may_show(self, name: str) -> bool:
        connector = contract.installed().get(self.connector)
        return name == "url" and connector is not None and not connector.url_is_secret

    def clean(self) -> None:
        super().clean()
        try:
            has_password = urlsplit(self.url).password
        except ValueError:
            raise ValidationError({"url": "This is not a URL."}) from None
        stored = self.stored()
        connector = self.driver
        if has_password and self.may_show("url"):
            raise ValidationError({"url": "A password does not belong in the URL. Use auth, login and password."})
        if stored:
            self._check_secrets_are_not_redirected(stored)
        first_mistake = next(connector.check_objects(), "")
        if first_mistake:
            raise ValidationError({"object_list": first_mistake})
        self._clean_auth()
        connector.check()
        if stored:
            self._check_used_objects_remain(connector)

    def _check_used_objects_remain(self, connector: contract.Connector) -> None:
        for trigger in self.triggers.all():
            name = trigger.object
            if name not in connector.object_names:
                message = f"The object {name} cannot be removed, because the trigger {trigger.name!r} uses it."
                raise ValidationError({"object_list": message})
            if "deleted" in trigger.event_names and not connector.reads_all(name):
                message = f"All records of {name} must be read, because the trigger {trigger.name!r} needs deletions."
                raise ValidationError({"object_list": message})

    def _check_secrets_are_not_redirected(self, stored: Self) -> None:
        """An editor must not be able to read a stored secret by having it sent to another address."""
        if stored.connector != self.connector:
            self.require_secrets_again(stored, "url", "password")
        if stored.host != self.host:
            self.require_secrets_again(stored, "password")
        if (stored.host, stored.token_url) != (self.host, self.token_url):
            self.require_secrets_again(stored, "oauth_client_secret", "oauth_refresh_token")

    def _clean_auth(self) -> None:
        if self.auth == Auth.NONE and self.has_value("oauth"):
            self.auth = Auth.OAUTH
        if self.auth == Auth.OAUTH:
            self.clean_oauth()
            if self.oauth_provider == Provider.MICROSOFT and not (self.oauth_scope or self.oauth_refresh_token):
                message = "Microsoft needs the API's scope, such as https://graph.microsoft.com/.default."
                raise ValidationError({"oauth_scope": message})
        for name in REQUIRED_AUTH_FIELDS.get(self.auth, ()):
            if not getattr(self, name):
                raise ValidationError({name: f"This field is required when auth is {self.auth}."})
        if self.auth == Auth.NONE and self.password and "auth" in self.driver.uses:
            raise ValidationError({"auth": "Choose how the password is sent: basic, bearer or header."})


def _split_events(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    return list(dict.fromkeys(name for name in names if name))


class EventsField(NotationField, models.CharField[str, str]):
    """One event, or a list of them. It is stored as text, with commas between them."""

    def read(self, raw: object) -> str:
        names = raw if isinstance(raw, list) else [raw]
        return self.parse(",".join(scalar_as_text(name) for name in names))

    def parse(self, text: str) -> str:
        return ", ".join(_split_events(text.strip("[] ").replace('"', "")))

    def write(self, value: str) -> str | list[str]:
        names = _split_events(value)
        return names if len(names) > 1 else value

    def as_text(self, value: str | None) -> str:
        return value or ""


class ConnectorTrigger(Trigger, WithConditions):
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="triggers")
    object = models.CharField(
        max_length=200,
        blank=True,
        help_text="The type of record. You can leave it empty if the connection has only one.",
    )
    event = EventsField(
        max_length=500,
        help_text="created, updated, deleted, or one of the connector's own events. Separate several with commas.",
    )

    sections = {"connector": ("connection", "object", "event", "where", "match")}
    can_fill_queue = True

    class Meta:
        verbose_name = "trigger"

    def clean(self) -> None:
        super().clean()
        connector = self.connection.driver
        object_names = connector.object_names
        events = [*contract.GENERIC_EVENTS, *connector.events]
        if not self.object and len(object_names) == 1:
            self.object = object_names[0]
        if self.object not in object_names:
            raise ValidationError({"object": f"Choose one of the connection's objects: {', '.join(object_names)}."})
        for event in self.event_names:
            if event not in events:
                raise ValidationError({"event": f"{event!r} is not one of {', '.join(events)}."})
        if "deleted" in self.event_names and not connector.reads_all(self.object):
            message = "The connection reads only the changed records of this object, so it cannot see deletions."
            raise ValidationError({"event": message})

    @property
    def event_names(self) -> list[str]:
        return _split_events(self.event)

    def event_data(self, event: str, record_id: str, record: contract.Record) -> dict[str, JsonValue]:
        return {
            "connector": self.connection.connector,
            "event": event,
            "object": self.object,
            "id": record_id,
            "record": record,
        }


class Snapshot(models.Model):
    """One object of a connection, as it was at the last good poll. All the object's triggers share it."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="snapshots", db_index=False)
    object = models.CharField(max_length=200)
    # The records were read with this address and login (see `account_digest`), and these settings of the object.
    account = models.CharField(max_length=64, default="")
    settings = models.JSONField(default=dict)
    polled_at = models.DateTimeField(null=True)
    # A few records, on which the form and the Test button try a trigger's conditions.
    sample = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "object"], name="one_snapshot_per_object")]

    def __str__(self) -> str:
        return self.object


class Stage(models.TextChoices):
    NEW = "new"  # Its first poll only stores the records, and fires nothing.
    LATE = "late"  # Records may have come before its first good poll, so what that finds is set aside.
    ACTIVE = "active"


class Subscription(models.Model):
    """A trigger's share in a snapshot. A trigger that was moved has two, until the old object's next poll."""

    trigger = models.ForeignKey(ConnectorTrigger, models.CASCADE, related_name="subscriptions", db_index=False)
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="subscriptions")
    stage = models.CharField(max_length=10, choices=Stage)
    # The records that were found up to this time came before the trigger watched this object.
    since = models.DateTimeField()
    # The object that the trigger watched before. It is set until the first good poll of this one.
    moved_from = models.ForeignKey(Snapshot, models.SET_NULL, null=True, related_name="+")
    # The trigger's `event`, `where` and `match` at the last poll. They decide what runs at the next.
    event = models.CharField(max_length=500)
    where = models.JSONField()
    match = models.CharField(max_length=3)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trigger", "snapshot"], name="trigger_subscribes_once")]

    def __str__(self) -> str:
        return f"subscription of trigger {self.trigger_id}"

    @staticmethod
    def filter_of(subject: "ConnectorTrigger | Subscription") -> dict[str, object]:
        return {"event": subject.event, "where": subject.where, "match": subject.match}

    @property
    def is_leaving(self) -> bool:
        """Whether the trigger now watches another connection or object."""
        return (self.snapshot.connection_id, self.snapshot.object) != (self.trigger.connection_id, self.trigger.object)

    @property
    def is_edited(self) -> bool:
        """Whether the trigger's event or conditions have changed since the last poll."""
        return not self.is_leaving and self.filter_of(self) != self.filter_of(self.trigger)

    def as_trigger(self) -> ConnectorTrigger:
        """Returns an unsaved trigger with the settings that it had at the last poll."""
        snapshot = self.snapshot
        return ConnectorTrigger(connection_id=snapshot.connection_id, object=snapshot.object, **self.filter_of(self))


class Absence(models.TextChoices):
    VANISHED = "vanished"  # It went missing together with others.
    LEFT_OUT = "left_out"  # An edit of the connection has left it out.


class KnownRecord(models.Model):
    """One record of a snapshot. Its digest lets a poll find changes without loading the content."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="records", db_index=False)
    record_id = models.CharField(max_length=MAX_RECORD_ID)
    digest = models.CharField(max_length=64)
    content = models.JSONField()
    found_at = models.DateTimeField(default=timezone.now)
    # A record that the last poll has not found is remembered for a while, in case it comes back.
    absence = models.CharField(max_length=10, choices=Absence, default="")
    absent_since = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["snapshot", "record_id"], name="record_is_known_once")]

    def __str__(self) -> str:
        return self.record_id
