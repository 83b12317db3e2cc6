"""Connections, their triggers, and the records that the last poll has seen."""

from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from orchestrator.config.fields import DurationField, MappingField
from orchestrator.text.json_value import JsonValue
from orchestrator.vault.fields import SecretField
from triggers.connector import contract
from triggers.engine.conditions import WithConditions
from triggers.engine.models import Trigger
from triggers.polling.oauth import OAUTH_FIELDS, WithOAuth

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
            self._check_used_objects_remain(connector.object_names)

    def _check_used_objects_remain(self, object_names: list[str]) -> None:
        trigger = self.triggers.exclude(object__in=object_names).first()
        if trigger:
            message = f"The object {trigger.object} cannot be removed, because the trigger {trigger.name!r} uses it."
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
        for name in REQUIRED_AUTH_FIELDS.get(self.auth, ()):
            if not getattr(self, name):
                raise ValidationError({name: f"This field is required when auth is {self.auth}."})
        if self.auth == Auth.NONE and self.password and "auth" in self.driver.uses:
            raise ValidationError({"auth": "Choose how the password is sent: basic, bearer or header."})


class ConnectorTrigger(Trigger, WithConditions):
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="triggers")
    object = models.CharField(
        max_length=200,
        blank=True,
        help_text="The type of record. You can leave it empty if the connection has only one.",
    )
    event = models.CharField(
        max_length=100, help_text="created, updated, deleted, or one of the connector's own events."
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
        self.event = self.event.strip().lower()
        if self.object not in object_names:
            raise ValidationError({"object": f"Choose one of the connection's objects: {', '.join(object_names)}."})
        if self.event not in events:
            raise ValidationError({"event": f"{self.event!r} is not one of {', '.join(events)}."})
        if self.event == "deleted" and not connector.reads_all(self.object):
            message = "The connection reads only the changed records of this object, so it cannot see deletions."
            raise ValidationError({"event": message})

    def event_data(self, record_id: str, record: contract.Record) -> dict[str, JsonValue]:
        return {
            "connector": self.connection.connector,
            "event": self.event,
            "object": self.object,
            "id": record_id,
            "record": record,
        }


class Snapshot(models.Model):
    """One object of a connection, as it was at the last good poll. All the object's triggers share it."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="snapshots", db_index=False)
    object = models.CharField(max_length=200)
    # A digest of the settings that the records were read with.
    signature = models.CharField(max_length=64, default="")
    polled_at = models.DateTimeField(null=True)
    # A few records, on which the form and the Test button try a trigger's conditions.
    sample = models.JSONField(default=list)
    # A trigger's first poll is its baseline. It fires nothing, and adds the trigger here.
    triggers_with_baseline = models.ManyToManyField(ConnectorTrigger, related_name="snapshots")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "object"], name="one_snapshot_per_object")]

    def __str__(self) -> str:
        return self.object


class KnownRecord(models.Model):
    """One record of a snapshot. Its digest lets a poll find changes without loading the content."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="records", db_index=False)
    record_id = models.CharField(max_length=MAX_RECORD_ID)
    digest = models.CharField(max_length=64)
    content = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["snapshot", "record_id"], name="record_is_known_once")]

    def __str__(self) -> str:
        return self.record_id
