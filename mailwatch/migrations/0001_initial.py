import datetime

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import orchestrator.config.fields
import orchestrator.vault.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [("orchestrator", "0001_initial"), ("triggers", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="MailTrigger",
            fields=[
                (
                    "trigger_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="triggers.trigger",
                    ),
                ),
                (
                    "mail_folder",
                    models.CharField(
                        blank=True,
                        help_text="Invoices/2027. Empty is the inbox.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f]", "It cannot contain a line break.", inverse_match=True
                            )
                        ],
                        verbose_name="mail folder",
                    ),
                ),
                (
                    "sender",
                    orchestrator.config.fields.ListField(
                        blank=True,
                        default=list,
                        help_text="With commas: any one must occur in the address. Empty is no check.",
                    ),
                ),
                (
                    "subject",
                    orchestrator.config.fields.ListField(
                        blank=True, default=list, help_text="Any one must occur. Case does not matter."
                    ),
                ),
                (
                    "body",
                    orchestrator.config.fields.ListField(blank=True, default=list, help_text="Any one must occur."),
                ),
                (
                    "attachments",
                    orchestrator.config.fields.ListField(
                        blank=True, default=list, help_text="File names: any one must match. *.pdf, invoice-??.xml"
                    ),
                ),
                ("unread_only", models.BooleanField(default=True, help_text="IMAP only.")),
                ("mark_read", models.BooleanField(default=True, help_text="IMAP only. Once its job or item exists.")),
                (
                    "include_existing",
                    models.BooleanField(
                        default=False, help_text="Also take what was there before it was first enabled."
                    ),
                ),
                (
                    "mail_jobs",
                    models.CharField(
                        choices=[("each", "One for each mail"), ("batch", "One for all new mail")],
                        default="each",
                        max_length=5,
                        verbose_name="jobs",
                    ),
                ),
                (
                    "min_mails",
                    models.PositiveIntegerField(
                        default=1,
                        help_text="Until this many match they wait, unread.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "after",
                    models.CharField(
                        choices=[("leave", "Leave it"), ("delete", "Delete it"), ("move", "Move it")],
                        default="leave",
                        help_text="Once its job has succeeded.",
                        max_length=6,
                        verbose_name="afterwards",
                    ),
                ),
                (
                    "move_to",
                    models.CharField(
                        blank=True,
                        help_text="A mail folder.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f]", "It cannot contain a line break.", inverse_match=True
                            )
                        ],
                    ),
                ),
            ],
            options={"verbose_name": "trigger"},
            bases=("triggers.trigger",),
        ),
        migrations.CreateModel(
            name="Mailbox",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", orchestrator.config.fields.NameField(max_length=200, unique=True)),
                ("description", models.TextField(blank=True)),
                (
                    "oauth_provider",
                    models.CharField(
                        blank=True,
                        choices=[("microsoft", "Microsoft 365"), ("gmail", "Gmail")],
                        help_text="Empty needs a token URL.",
                        max_length=10,
                        verbose_name="provider",
                    ),
                ),
                (
                    "oauth_tenant",
                    models.CharField(
                        blank=True,
                        help_text="For Microsoft: the directory's id or domain.",
                        max_length=200,
                        verbose_name="tenant",
                    ),
                ),
                ("oauth_token_url", models.CharField(blank=True, max_length=1000, verbose_name="token URL")),
                (
                    "oauth_scope",
                    models.CharField(
                        blank=True,
                        help_text="Empty is the provider's usual one.",
                        max_length=1000,
                        verbose_name="scope",
                    ),
                ),
                ("oauth_client_id", models.CharField(blank=True, max_length=500, verbose_name="client id")),
                (
                    "oauth_client_secret",
                    orchestrator.vault.fields.SecretField(blank=True, verbose_name="client secret"),
                ),
                (
                    "oauth_refresh_token",
                    orchestrator.vault.fields.SecretField(
                        blank=True,
                        help_text="Without one, the application logs in as itself.",
                        verbose_name="refresh token",
                    ),
                ),
                (
                    "protocol",
                    models.CharField(choices=[("imap", "IMAP"), ("pop3", "POP3")], default="imap", max_length=4),
                ),
                (
                    "host",
                    models.CharField(
                        blank=True,
                        max_length=255,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[\\w.:-]+\\Z", "Give only its name: mail.example.com."
                            )
                        ],
                    ),
                ),
                (
                    "port",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Empty is the usual one.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(65535),
                        ],
                    ),
                ),
                (
                    "security",
                    models.CharField(
                        choices=[("ssl", "SSL/TLS"), ("starttls", "STARTTLS"), ("none", "None")],
                        default="ssl",
                        max_length=8,
                    ),
                ),
                (
                    "ca_file",
                    models.CharField(
                        blank=True,
                        help_text="A company's own certificate authority: a PEM file on the server.",
                        max_length=1000,
                        verbose_name="CA file",
                    ),
                ),
                (
                    "login",
                    models.CharField(
                        max_length=300,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f]", "It cannot contain a line break.", inverse_match=True
                            )
                        ],
                    ),
                ),
                (
                    "password",
                    orchestrator.vault.fields.SecretField(
                        blank=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f]", "It cannot contain a line break.", inverse_match=True
                            )
                        ],
                    ),
                ),
                (
                    "shared_mailbox",
                    models.CharField(
                        blank=True,
                        help_text="Another mailbox that this login may read.",
                        max_length=300,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f]", "It cannot contain a line break.", inverse_match=True
                            )
                        ],
                    ),
                ),
                (
                    "encoding",
                    models.CharField(
                        choices=[("utf-8", "UTF-8"), ("us-ascii", "US-ASCII")],
                        default="utf-8",
                        help_text="What the server accepts in a login.",
                        max_length=8,
                    ),
                ),
                (
                    "poll_every",
                    orchestrator.config.fields.DurationField(
                        default=datetime.timedelta(seconds=60), help_text="One connection serves all its triggers."
                    ),
                ),
                (
                    "folder",
                    models.ForeignKey(
                        default=1,
                        help_text="The access folder: its members may see and change this.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orchestrator.folder",
                    ),
                ),
            ],
            options={"verbose_name_plural": "mailboxes"},
        ),
        migrations.CreateModel(
            name="Cursor",
            fields=[
                (
                    "trigger",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="cursor",
                        serialize=False,
                        to="mailwatch.mailtrigger",
                    ),
                ),
                ("place", models.CharField(max_length=16)),
                ("began_at", models.DateTimeField()),
                ("epoch", models.CharField(default="", max_length=50)),
                ("last_uid", models.BigIntegerField(default=0)),
                ("old_before", models.DateTimeField(null=True)),
                ("old_through", models.BigIntegerField(null=True)),
                ("asked_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="mailtrigger",
            name="mailbox",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="triggers", to="mailwatch.mailbox"
            ),
        ),
        migrations.CreateModel(
            name="SeenMail",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("epoch", models.CharField(max_length=50)),
                ("uid", models.CharField(max_length=200)),
                ("fingerprint", models.CharField(max_length=64)),
                ("to_mark", models.BooleanField(default=False)),
                ("marked_at", models.DateTimeField(null=True)),
                ("to_remove", models.BooleanField(default=False)),
                (
                    "event",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="triggers.event"
                    ),
                ),
                (
                    "cursor",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="seen",
                        to="mailwatch.cursor",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["cursor", "fingerprint"], name="mail_by_fingerprint"),
                    models.Index(
                        condition=models.Q(("to_mark", True), ("to_remove", True), _connector="OR"),
                        fields=["cursor"],
                        name="mail_to_follow_up",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("cursor", "epoch", "uid"), name="mail_is_seen_once")],
            },
        ),
    ]
