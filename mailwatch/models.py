import re
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q

from orchestrator.access.models import digest
from orchestrator.config.fields import DurationField, ListField
from orchestrator.vault.fields import SecretField
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess, Trigger
from triggers.polling.oauth import OAUTH_FIELDS, Provider, WithOAuth

PORTS = {("imap", True): 993, ("imap", False): 143, ("pop3", True): 995, ("pop3", False): 110}
PRESET_HOSTS: dict[tuple[str, str], str] = {
    (Provider.MICROSOFT, "imap"): "outlook.office365.com",
    (Provider.MICROSOFT, "pop3"): "outlook.office365.com",
    (Provider.GMAIL, "imap"): "imap.gmail.com",
    (Provider.GMAIL, "pop3"): "pop.gmail.com",
}
# A line break would end the command that the text is part of.
one_line = RegexValidator(r"[\x00-\x1f]", "It cannot contain a line break.", inverse_match=True)


class Mailbox(WithOAuth):
    protocol = models.CharField(max_length=4, choices=[("imap", "IMAP"), ("pop3", "POP3")], default="imap")
    host = models.CharField(
        max_length=255, blank=True, validators=[RegexValidator(r"^[\w.:-]+\Z", "Give only its name: mail.example.com.")]
    )
    port = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(65535)],
        help_text="Empty is the usual one.",
    )
    security = models.CharField(
        max_length=8, choices=[("ssl", "SSL/TLS"), ("starttls", "STARTTLS"), ("none", "None")], default="ssl"
    )
    ca_file = models.CharField(
        "CA file",
        max_length=1000,
        blank=True,
        help_text="A company's own certificate authority: a PEM file on the server.",
    )
    login = models.CharField(max_length=300, validators=[one_line])
    password = SecretField(blank=True, validators=[one_line])
    shared_mailbox = models.CharField(
        max_length=300, blank=True, validators=[one_line], help_text="Another mailbox that this login may read."
    )
    encoding = models.CharField(
        max_length=8,
        choices=[("utf-8", "UTF-8"), ("us-ascii", "US-ASCII")],
        default="utf-8",
        help_text="What the server accepts in a login.",
    )
    poll_every = DurationField(
        default=timedelta(minutes=1), longest="24h", help_text="One connection serves all its triggers."
    )

    sections = {"oauth": OAUTH_FIELDS}
    alternatives = (("password", "oauth"),)
    administrators_only = ("ca_file",)
    poller = "mailwatch.polling.poll"

    class Meta:
        verbose_name_plural = "mailboxes"

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or PORTS[self.protocol, self.security == "ssl"]

    def usual_scope(self) -> str:
        if self.oauth_provider != Provider.MICROSOFT:
            return ""  # Google's is part of the refresh token.
        delegated = (
            f"https://outlook.office.com/{self.protocol.upper().removesuffix('3')}.AccessAsUser.All offline_access"
        )
        return delegated if self.oauth_refresh_token else "https://outlook.office365.com/.default"

    def clean(self) -> None:
        super().clean()
        self.host = self.host or PRESET_HOSTS.get((self.oauth_provider, self.protocol), "")
        if not self.host:
            raise ValidationError({"host": "Give the mail server's name."})
        if self.has("oauth"):
            self.clean_oauth()
        for name in ("login", "password", "shared_mailbox") if self.encoding == "us-ascii" else ():
            if not getattr(self, name).isascii():
                raise ValidationError({name: "It has characters that are not US-ASCII. Choose the encoding utf-8."})
        if stored := self.stored():
            is_exposed = self.security == "none" != stored.security
            if is_exposed or (stored.host.lower(), stored.token_url) != (self.host.lower(), self.token_url):
                self.require_secrets_again(stored, "password", "oauth_client_secret", "oauth_refresh_token")
            for trigger in self.triggers.all():
                trigger.mailbox = self
                if problems := trigger.protocol_problems():
                    raise ValidationError({"protocol": f"Trigger {trigger.name!r}: {next(iter(problems.values()))}"})


def folder_parts(name: str) -> list[str]:
    return [part.strip().casefold() for part in re.split(r"[/\\|.]", name or "INBOX") if part.strip()]


class MailTrigger(Trigger):
    mailbox = models.ForeignKey(Mailbox, models.PROTECT, related_name="triggers")
    mail_folder = models.CharField(
        "mail folder", max_length=500, blank=True, validators=[one_line], help_text="Invoices/2027. Empty is the inbox."
    )
    sender = ListField(help_text="With commas: any one must occur in the address. Empty is no check.")
    subject = ListField(help_text="Any one must occur. Case does not matter.")
    body = ListField(help_text="Any one must occur.")
    attachments = ListField(help_text="File names: any one must match. *.pdf, invoice-??.xml")
    unread_only = models.BooleanField(default=True, help_text="IMAP only.")
    mark_read = models.BooleanField(default=True, help_text="IMAP only. Once its job or item exists.")
    include_existing = models.BooleanField(
        default=False, help_text="Also take what was there before it was first enabled."
    )
    mail_jobs = models.CharField(
        "jobs", max_length=5, choices=[("each", "One for each mail"), ("batch", "One for all new mail")], default="each"
    )
    min_mails = models.PositiveIntegerField(
        default=1, validators=[MinValueValidator(1)], help_text="Until this many match they wait, unread."
    )
    after = models.CharField(
        "afterwards",
        max_length=6,
        choices=AfterSuccess,
        default=AfterSuccess.LEAVE,
        help_text="Once its job has succeeded.",
    )
    move_to = models.CharField(max_length=500, blank=True, validators=[one_line], help_text="A mail folder.")

    sections = {
        "mail": (
            *("mailbox", "mail_folder", "sender", "subject", "body", "attachments", "unread_only", "mark_read"),
            *("include_existing", "mail_jobs", "min_mails", "after", "move_to"),
        )
    }
    carries_data = True

    class Meta:
        verbose_name = "trigger"

    @property
    def place(self) -> str:
        """Where its mail is. A UID means nothing anywhere else."""
        box = self.mailbox
        account, server = (
            [box.login, box.shared_mailbox, folder_parts(self.mail_folder)],
            [box.protocol, box.host.lower()],
        )
        return digest(repr(account))[:8] + digest(repr(server))[:8]

    @property
    def gathers(self) -> bool:
        return self.min_mails > 1 or self.mail_jobs == "batch"

    def protocol_problems(self) -> dict[str, str]:
        if self.mailbox.protocol != "pop3":
            return {}
        is_wrong = {
            "mail_folder": folder_parts(self.mail_folder) != ["inbox"],
            "after": self.after == AfterSuccess.MOVE,
        }
        return {name: "POP3 has no folders." for name, wrong in is_wrong.items() if wrong}

    def clean(self) -> None:
        super().clean()
        if problems := self.protocol_problems():
            raise ValidationError(problems)
        if self.after == AfterSuccess.MOVE and (
            not self.move_to or folder_parts(self.move_to) == folder_parts(self.mail_folder)
        ):
            raise ValidationError({"move_to": "Name another folder to move the mail to."})


class Cursor(models.Model):
    """How far a trigger has come in its folder."""

    trigger = models.OneToOneField(MailTrigger, models.CASCADE, primary_key=True, related_name="cursor")
    place = models.CharField(max_length=16)
    began_at = models.DateTimeField()
    epoch = models.CharField(max_length=50, default="")  # the place and its UIDVALIDITY
    last_uid = models.BigIntegerField(default=0)
    # What came before this is old. None once all of that has been passed.
    old_before = models.DateTimeField(null=True)
    # The same by UID, which is exact. Known if the server answered when the trigger was enabled.
    old_through = models.BigIntegerField(null=True)
    asked_at = models.DateTimeField(null=True)  # while the server is being asked for that

    def __str__(self) -> str:
        return f"cursor of trigger {self.trigger_id}"


class SeenMail(models.Model):
    """A mail that a trigger has passed, and what is still to be done to it."""

    cursor = models.ForeignKey(Cursor, models.CASCADE, related_name="seen", db_index=False)
    epoch = models.CharField(max_length=50)
    uid = models.CharField(max_length=200)
    fingerprint = models.CharField(max_length=64)  # to know it again under another UID
    event = models.ForeignKey(Event, models.SET_NULL, null=True, related_name="+")
    to_mark = models.BooleanField(default=False)
    marked_at = models.DateTimeField(null=True)
    to_remove = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cursor", "epoch", "uid"], name="mail_is_seen_once")]
        indexes = [
            models.Index(fields=["cursor", "fingerprint"], name="mail_by_fingerprint"),
            models.Index(fields=["cursor"], condition=Q(to_mark=True) | Q(to_remove=True), name="mail_to_follow_up"),
        ]

    def __str__(self) -> str:
        return self.uid
