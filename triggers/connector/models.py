from datetime import timedelta
from typing import Any, Self
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from orchestrator.config.fields import DurationField, MappingField
from orchestrator.vault.fields import SecretField
from triggers.connector import contract
from triggers.engine.conditions import WithConditions
from triggers.engine.models import Trigger
from triggers.polling.oauth import OAUTH_FIELDS, WithOAuth


class Auth(models.TextChoices):
    NONE = "none", "None"
    BASIC = "basic", "Login and password"
    BEARER = "bearer", "A bearer token"
    HEADER = "header", "A key in a header"
    OAUTH = "oauth", "OAuth2"


AUTH_NEEDS: dict[str, tuple[str, ...]] = {
    Auth.BASIC: ("login", "password"),
    Auth.BEARER: ("password",),
    Auth.HEADER: ("header", "password"),
}


def validate_objects(objects: Any) -> None:
    if not isinstance(objects, list) or not all(
        isinstance(e, dict) and isinstance(e.get("name"), str) for e in objects
    ):
        raise ValidationError("Give a list, each entry starting with '- name: ...'.")
    if len({entry["name"] for entry in objects}) < len(objects):
        raise ValidationError("Two of them have one name.")


class Connection(WithOAuth):
    """One account of a service."""

    connector = models.CharField(max_length=50, choices=contract.choices)
    url = SecretField("URL", blank=True, is_masked=False)
    auth = models.CharField("login by", max_length=10, choices=Auth, default=Auth.NONE)
    login = models.CharField(max_length=300, blank=True)
    header = models.CharField(
        max_length=100,
        blank=True,
        validators=[RegexValidator(r"^[A-Za-z0-9_-]+\Z")],
        help_text="The name of the header: X-Api-Key.",
    )
    password = SecretField("password, token or key", blank=True)
    # Not `objects`, which is Django's manager.
    object_list = models.JSONField(
        "objects",
        default=list,
        blank=True,
        validators=[validate_objects],
        help_text="The kinds of record to read, in YAML.",
    )
    options = MappingField(help_text="The connector's own settings, one NAME=value on each line.")
    poll_every = DurationField(
        default=timedelta(minutes=5), longest="24h", help_text="One poll serves all its triggers: 1m to 24h."
    )

    sections = {"oauth": OAUTH_FIELDS}
    written_as = {"object_list": "objects"}
    poller = "triggers.connector.polling.poll"

    @property
    def driver(self) -> contract.Connector:
        if self.connector not in contract.installed():
            raise contract.PollError(f"The connector {self.connector} is not installed on this server.")
        return contract.installed()[self.connector](self)

    @property
    def host(self) -> str:
        address = urlsplit(self.url)
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"

    def sample_of(self, name: str) -> list[contract.Record]:
        """A few records of the object's last poll or test."""
        return self.snapshots.filter(object=name).values_list("sample", flat=True).first() or []

    def reveals(self, name: str) -> bool:
        connector = contract.installed().get(self.connector)
        return name == "url" and connector is not None and not connector.url_is_secret

    def clean(self) -> None:
        super().clean()
        try:
            has_password = urlsplit(self.url).password
        except ValueError:
            raise ValidationError({"url": "This is not a URL."}) from None
        stored, driver = self.stored(), self.driver
        if has_password and self.reveals("url"):
            raise ValidationError({"url": "A password does not belong in the URL. Use auth, login and password."})
        if stored:
            self._check_secrets_stay_put(stored)
        if problem := next(driver.check_objects(), ""):
            raise ValidationError({"object_list": problem})
        self._clean_auth()
        driver.check()
        for trigger in self.triggers.exclude(object__in=driver.object_names) if stored else ():
            raise ValidationError({"object_list": f"The trigger {trigger.name!r} uses {trigger.object}."})

    def _check_secrets_stay_put(self, stored: Self) -> None:
        if stored.connector != self.connector:
            self.require_secrets_again(stored, "url", "password")
        if stored.host != self.host:
            self.require_secrets_again(stored, "password")
        if (stored.host, stored.token_url) != (self.host, self.token_url):
            self.require_secrets_again(stored, "oauth_client_secret", "oauth_refresh_token")

    def _clean_auth(self) -> None:
        if self.auth == Auth.NONE and self.has("oauth"):
            self.auth = Auth.OAUTH
        if self.auth == Auth.OAUTH:
            self.clean_oauth()
        for name in AUTH_NEEDS.get(self.auth, ()):
            if not getattr(self, name):
                raise ValidationError({name: f"auth: {self.auth} needs it."})
        if self.auth == Auth.NONE and self.password and "auth" in self.driver.uses:
            raise ValidationError({"auth": "Say how the password is sent: basic, bearer or header."})


class ConnectorTrigger(Trigger, WithConditions):
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="triggers")
    object = models.CharField(
        max_length=200, blank=True, help_text="The kind of record. Empty will do if the connection has only one."
    )
    event = models.CharField(max_length=100, help_text="created, updated, deleted, or one of the connector's own.")

    sections = {"connector": ("connection", "object", "event", "where", "match")}
    carries_data = True

    class Meta:
        verbose_name = "trigger"

    def clean(self) -> None:
        super().clean()
        driver = self.connection.driver
        names, events = driver.object_names, [*contract.GENERIC_EVENTS, *driver.events]
        self.object, self.event = self.object or (names[0] if len(names) == 1 else ""), self.event.strip().lower()
        if self.object not in names:
            raise ValidationError({"object": f"The connection has: {', '.join(names)}."})
        if self.event not in events:
            raise ValidationError({"event": f"{self.event!r} is not one of {', '.join(events)}."})
        if self.event == "deleted" and not driver.reads_all(self.object):
            raise ValidationError({"event": "This object is read only for what has changed, which shows no deletions."})

    def event_data(self, record_id: str, record: contract.Record) -> dict[str, Any]:
        what = {"connector": self.connection.connector, "event": self.event, "object": self.object}
        return what | {"id": record_id, "record": record}


class Snapshot(models.Model):
    """One object of a connection, as it was at the last good poll."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="snapshots", db_index=False)
    object = models.CharField(max_length=200)
    signature = models.CharField(max_length=64, default="")  # of the settings that it was read with
    polled_at = models.DateTimeField(null=True)
    sample = models.JSONField(default=list)  # to try a filter on
    # Those that have had their baseline.
    followers = models.ManyToManyField(ConnectorTrigger, related_name="snapshots")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "object"], name="one_snapshot_per_object")]

    def __str__(self) -> str:
        return self.object


class KnownRecord(models.Model):
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="records", db_index=False)
    record_id = models.CharField(max_length=500)
    digest = models.CharField(max_length=64)
    content = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["snapshot", "record_id"], name="record_is_known_once")]

    def __str__(self) -> str:
        return self.record_id
