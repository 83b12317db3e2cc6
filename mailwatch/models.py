"""Defines the settings of mailboxes and mail triggers, and the record of which mail a trigger has seen."""

import re
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q

from orchestrator.config.fields import DurationField, ListField
from orchestrator.vault.fields import SecretField
from orchestrator.vault.hashing import digest
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess, Trigger
from triggers.polling.oauth import OAUTH_FIELDS, Provider, WithOAuth

SSL_PORTS = {"imap": 993, "pop3": 995}
PLAIN_PORTS = {"imap": 143, "pop3": 110}  # STARTTLS uses these too.
PROVIDER_HOSTS: dict[tuple[str, str], str] = {
    (Provider.MICROSOFT, "imap"): "outlook.office365.com",
    (Provider.MICROSOFT, "pop3"): "outlook.office365.com",
    (Provider.GMAIL, "imap"): "imap.gmail.com",
    (Provider.GMAIL, "pop3"): "pop.gmail.com",
}
LOCATION_HALF_LENGTH = 8
POP3_HAS_NO_FOLDERS = "POP3 has no mail folders, so mail can only be read from the inbox and cannot be moved."

# These values are sent inside IMAP and POP3 commands, where a line break would start a new command.
validate_one_line = RegexValidator(r"[\x00-\x1f]", "This field cannot contain a line break.", inverse_match=True)


class Mailbox(WithOAuth):
    protocol = models.CharField(max_length=4, choices=[("imap", "IMAP"), ("pop3", "POP3")], default="imap")
    host = models.CharField(
        max_length=255,
        blank=True,
        validators=[RegexValidator(r"^[\w.:-]+\Z", "Enter only the host name, such as mail.example.com.")],
    )
    port = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(65535)],
        help_text="Leave it empty for the protocol's standard port.",
    )
    security = models.CharField(
        max_length=8, choices=[("ssl", "SSL/TLS"), ("starttls", "STARTTLS"), ("none", "None")], default="ssl"
    )
    ca_file = models.CharField(
        "CA file",
        max_length=1000,
        blank=True,
        help_text="To trust your own certificate authority, enter the path of its PEM file on the server.",
    )
    login = models.CharField(max_length=300, validators=[validate_one_line])
    password = SecretField(blank=True, validators=[validate_one_line])
    shared_mailbox = models.CharField(
        max_length=300,
        blank=True,
        validators=[validate_one_line],
        help_text="To read another mailbox that this login has access to, enter its name.",
    )
    encoding = models.CharField(
        max_length=8,
        choices=[("utf-8", "UTF-8"), ("us-ascii", "US-ASCII")],
        default="utf-8",
        help_text="The characters that the mail server accepts in a login and a password.",
    )
    poll_every = DurationField(
        default=timedelta(minutes=1),
        longest="24h",
        help_text="Each poll uses one connection for all the mailbox's triggers.",
    )

    sections = {"oauth": OAUTH_FIELDS}
    alternatives = (("password", "oauth"),)
    administrators_only = ("ca_file",)
    poller = "mailwatch.polling.poll_mailbox"

    class Meta:
        verbose_name_plural = "mailboxes"

    @property
    def address(self) -> tuple[str, int]:
        standard_ports = SSL_PORTS if self.security == "ssl" else PLAIN_PORTS
        return self.host, self.port or standard_ports[self.protocol]

    def default_scope(self) -> str:
        if self.oauth_provider != Provider.MICROSOFT:
            return ""  # Google takes the scope from the refresh token.
        if not self.oauth_refresh_token:
            return "https://outlook.office365.com/.default"  # The application logs in as itself.
        protocol = "IMAP" if self.protocol == "imap" else "POP"
        return f"https://outlook.office.com/{protocol}.AccessAsUser.All offline_access"

    def clean(self) -> None:
        super().clean()
        self.host = self.host or PROVIDER_HOSTS.get((self.oauth_provider, self.protocol), "")
        if not self.host:
            raise ValidationError({"host": "Enter the host name of the mail server."})
        if self.has_value("oauth"):
            self.clean_oauth()
        if self.encoding == "us-ascii":
            self._check_credentials_are_ascii()
        stored = self.stored()
        if stored:
            self._require_secrets_if_exposed(stored)
            self._check_triggers_support_protocol()

    def _check_credentials_are_ascii(self) -> None:
        credentials = {"login": self.login, "password": self.password, "shared_mailbox": self.shared_mailbox}
        for field_name, value in credentials.items():
            if not value.isascii():
                message = "This field has characters that are not US-ASCII. Choose the encoding utf-8."
                raise ValidationError({field_name: message})

    def _require_secrets_if_exposed(self, stored: "Mailbox") -> None:
        """Otherwise an editor could learn a stored secret by sending it to another server, or without TLS."""
        turns_off_tls = self.security == "none" and stored.security != "none"
        changes_server = stored.host.lower() != self.host.lower() or stored.token_url != self.token_url
        if turns_off_tls or changes_server:
            self.require_secrets_again(stored, "password", "oauth_client_secret", "oauth_refresh_token")

    def _check_triggers_support_protocol(self) -> None:
        for trigger in self.triggers.all():
            if trigger.unsupported_fields(self.protocol):
                raise ValidationError({"protocol": f"Trigger {trigger.name!r}: {POP3_HAS_NO_FOLDERS}"})


def split_mail_folder(name: str) -> list[str]:
    """Splits a mail folder's name at any usual separator, into lower-case parts. Empty is the inbox."""
    parts = [part.strip() for part in re.split(r"[/\\|.]", name or "INBOX")]
    return [part.casefold() for part in parts if part]


def is_same_account_and_folder(location: str, other_location: str) -> bool:
    """Whether two values of `MailTrigger.location` differ at most in their host and protocol."""
    return location[:LOCATION_HALF_LENGTH] == other_location[:LOCATION_HALF_LENGTH]


def build_epoch(location: str, uid_validity: str) -> str:
    """An epoch is one numbering of the mail in one mail folder. A UID identifies a mail only in its epoch.

    A new epoch begins when the trigger's location changes, or when the server renumbers the mail.
    """
    return f"{location}:{uid_validity}"


class MailTrigger(Trigger):
    mailbox = models.ForeignKey(Mailbox, models.PROTECT, related_name="triggers")
    mail_folder = models.CharField(
        "mail folder",
        max_length=500,
        blank=True,
        validators=[validate_one_line],
        help_text="For example Invoices/2027. Leave it empty for the inbox.",
    )
    sender = ListField(
        help_text="The sender must contain one of these. Separate them with commas. Leave it empty for any sender."
    )
    subject = ListField(help_text="The subject must contain one of these. Case does not matter.")
    body = ListField(help_text="The text of the mail must contain one of these.")
    attachments = ListField(help_text="An attachment's name must match one of these, such as *.pdf or invoice-??.xml.")
    unread_only = models.BooleanField(default=True, help_text="Skip mail that somebody has already read. IMAP only.")
    mark_read = models.BooleanField(
        default=True, help_text="Mark a mail as read once its job or queue item exists. IMAP only."
    )
    include_existing = models.BooleanField(
        default=False, help_text="Also take the mail that was there before the trigger was first enabled."
    )
    mail_jobs = models.CharField(
        "jobs", max_length=5, choices=[("each", "One for each mail"), ("batch", "One for all new mail")], default="each"
    )
    min_mails = models.PositiveIntegerField(
        default=1,
        validators=[MinValueValidator(1)],
        help_text="Matching mails wait, unread, until there are this many.",
    )
    after = models.CharField(
        "afterwards",
        max_length=6,
        choices=AfterSuccess,
        default=AfterSuccess.LEAVE,
        help_text="What happens to a mail once its job has succeeded.",
    )
    move_to = models.CharField(
        max_length=500, blank=True, validators=[validate_one_line], help_text="The mail folder to move the mail to."
    )

    sections = {
        "mail": (
            "mailbox",
            "mail_folder",
            "sender",
            "subject",
            "body",
            "attachments",
            "unread_only",
            "mark_read",
            "include_existing",
            "mail_jobs",
            "min_mails",
            "after",
            "move_to",
        )
    }
    can_fill_queue = True

    class Meta:
        verbose_name = "trigger"

    @property
    def location(self) -> str:
        """A hash of where the trigger's mail is: first the account and the mail folder, then the server.

        It is stored in cursors and in event keys, so the way to compute it must not change.
        """
        mailbox = self.mailbox
        account = [mailbox.login, mailbox.shared_mailbox, split_mail_folder(self.mail_folder)]
        server = [mailbox.protocol, mailbox.host.lower()]
        return digest(repr(account))[:LOCATION_HALF_LENGTH] + digest(repr(server))[:LOCATION_HALF_LENGTH]

    @property
    def uses_batching(self) -> bool:
        """Whether new events start as "batching", and wait for the poll to release them."""
        return self.min_mails > 1 or self.mail_jobs == "batch"

    def unsupported_fields(self, protocol: str) -> list[str]:
        """Returns the names of the fields whose values do not work with this protocol."""
        field_names = []
        if protocol == "pop3" and split_mail_folder(self.mail_folder) != ["inbox"]:
            field_names.append("mail_folder")
        if protocol == "pop3" and self.after == AfterSuccess.MOVE:
            field_names.append("after")
        return field_names

    def clean(self) -> None:
        super().clean()
        unsupported = self.unsupported_fields(self.mailbox.protocol)
        if unsupported:
            raise ValidationError(dict.fromkeys(unsupported, POP3_HAS_NO_FOLDERS))
        if self.after == AfterSuccess.MOVE:
            is_watched_folder = split_mail_folder(self.move_to) == split_mail_folder(self.mail_folder)
            if not self.move_to or is_watched_folder:
                raise ValidationError({"move_to": "Enter a mail folder other than the one that the trigger watches."})


class Cursor(models.Model):
    """How far a trigger has come in its mail folder."""

    trigger = models.OneToOneField(MailTrigger, models.CASCADE, primary_key=True, related_name="cursor")
    # The `MailTrigger.location` that this cursor belongs to.
    location = models.CharField(max_length=16)
    began_at = models.DateTimeField()
    # See `build_epoch`. It is empty until the mail folder has been opened.
    epoch = models.CharField(max_length=50, default="")
    # Every mail up to this UID has been seen. It stays 0 for POP3.
    last_uid = models.BigIntegerField(default=0)
    # Mail that arrived before this time is old. It is cleared once all old mail has been seen.
    old_before = models.DateTimeField(null=True)
    # The same limit as a UID, which is exact. It is known only if the server gave a baseline.
    last_old_uid = models.BigIntegerField(null=True)
    # It is set only while `cursors` is asking the server for the baseline.
    baseline_requested_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"cursor of trigger {self.trigger_id}"


class SeenMail(models.Model):
    """A mail that a trigger has seen, whether it matched or not, and the follow-up that it still needs."""

    cursor = models.ForeignKey(Cursor, models.CASCADE, related_name="seen", db_index=False)
    epoch = models.CharField(max_length=50)
    uid = models.CharField(max_length=200)
    # It identifies the mail in another epoch, where the mail has another UID.
    fingerprint = models.CharField(max_length=64)
    event = models.ForeignKey(Event, models.SET_NULL, null=True, related_name="+")
    # The mail still has to be marked as read.
    to_mark = models.BooleanField(default=False)
    marked_at = models.DateTimeField(null=True)
    # The mail still has to be moved or deleted.
    to_remove = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cursor", "epoch", "uid"], name="mail_is_seen_once")]
        indexes = [
            models.Index(fields=["cursor", "fingerprint"], name="mail_by_fingerprint"),
            models.Index(fields=["cursor"], condition=Q(to_mark=True) | Q(to_remove=True), name="mail_to_follow_up"),
        ]

    def __str__(self) -> str:
        return self.uid
