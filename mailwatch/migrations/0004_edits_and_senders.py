import re

import django.db.models.deletion
from django.db import migrations, models

import orchestrator.config.fields

DOMAIN = r"(?:[^\W_][\w-]*\.)+"
# "john.doe" looks like a domain too. A mask matches all that the text did before, so in doubt it becomes one.
COMMON_ENDING = r"(?:[a-z]{2}|com|org|net|edu|gov|mil|int|biz|info|app|dev|eus|cat|cloud|shop|local|test|example)"
LOCAL_PART = r"\w[^@\s]*"
WHOLE_PARTS = re.compile(rf"{LOCAL_PART}@(?:{DOMAIN}\w{{2,}})?|@?{DOMAIN}{COMMON_ENDING}", re.IGNORECASE)
FILTER_FIELDS = ("sender", "subject", "body", "attachments", "unread_only")


def as_mask_if_fragment(sender):
    """Any part of an address used to match. Text without @ or a dot still does."""
    is_plain_text = "@" not in sender and "." not in sender
    is_pasted = re.search("<.+@.+>", sender)
    if is_plain_text or is_pasted or "*" in sender or WHOLE_PARTS.fullmatch(sender):
        return sender
    return f"*{sender}*"


def upgrade_triggers(apps, schema_editor):
    triggers = apps.get_model("mailwatch", "MailTrigger").objects
    cursors = apps.get_model("mailwatch", "Cursor").objects
    polls = apps.get_model("triggers", "PollState").objects
    for trigger in triggers.select_related("mailbox"):
        trigger.sender = list(dict.fromkeys(as_mask_if_fragment(sender) for sender in trigger.sender))
        triggers.filter(pk=trigger.pk).update(sender=trigger.sender)
        settings = {
            "mailbox": trigger.mailbox_id,
            "port": trigger.mailbox.port,
            "mail_folder": trigger.mail_folder,
            "filters": {name: getattr(trigger, name) for name in FILTER_FIELDS},
        }
        poll = polls.filter(pk=f"mailwatch.mailbox:{trigger.mailbox_id}")
        scanned_at = poll.values_list("last_good_at", flat=True).first() if trigger.enabled else None
        cursors.filter(pk=trigger.pk).update(settings=settings, scanned_at=scanned_at)


class Migration(migrations.Migration):
    dependencies = [
        ("mailwatch", "0003_help_texts"),
        ("triggers", "0008_file_edits"),
    ]

    operations = [
        migrations.CreateModel(
            name="EarlierSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField()),
                ("filters", models.JSONField()),
                ("locations", models.JSONField()),
                ("ended_at", models.DateTimeField()),
                ("baselines", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="PreviousFolder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("location", models.CharField(max_length=16)),
                ("epoch", models.CharField(default="", max_length=50)),
                ("last_uid", models.BigIntegerField(default=0)),
                ("old_before", models.DateTimeField(null=True)),
                ("last_old_uid", models.BigIntegerField(null=True)),
                ("takes_old_mail", models.BooleanField(default=False)),
                ("backlog_since", models.DateTimeField(null=True)),
                ("scanned_at", models.DateTimeField(null=True)),
                ("scanned_revision", models.PositiveIntegerField(default=0)),
                ("refused_uid", models.CharField(default="", max_length=200)),
                ("refusals", models.PositiveSmallIntegerField(default=0)),
                ("mail_folder", models.CharField(max_length=500)),
                ("left_at", models.DateTimeField()),
                ("needs_scan", models.BooleanField(default=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="UidRestarts",
            fields=[
                ("first_epoch", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("count", models.PositiveIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="cursor",
            name="backlog_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cursor",
            name="refusals",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="cursor",
            name="refused_uid",
            field=models.CharField(default="", max_length=200),
        ),
        migrations.AddField(
            model_name="cursor",
            name="revision",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="cursor",
            name="scanned_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cursor",
            name="scanned_revision",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="cursor",
            name="settings",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="cursor",
            name="takes_old_mail",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="seenmail",
            name="filtered_in",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="mailtrigger",
            name="sender",
            field=orchestrator.config.fields.ListField(
                blank=True,
                default=list,
                help_text="The sender must be one of these, such as billing@example.com, billing@, @example.com or a mask with *. Separate them with commas. Leave it empty for any sender.",
            ),
        ),
        migrations.AlterField(
            model_name="mailtrigger",
            name="unread_only",
            field=models.BooleanField(
                blank=True,
                choices=[(True, "Yes"), (False, "No")],
                help_text="Skip mail that somebody has already read. If it is not set, only mail that is older than the trigger must be unread. IMAP only.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="seenmail",
            index=models.Index(
                condition=models.Q(("event__isnull", False), ("filtered_in__isnull", False)),
                fields=["cursor", "filtered_in"],
                name="filtered_mail",
            ),
        ),
        migrations.AddField(
            model_name="earliersettings",
            name="cursor",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="earlier_settings", to="mailwatch.cursor"
            ),
        ),
        migrations.AddField(
            model_name="previousfolder",
            name="cursor",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="previous_folders", to="mailwatch.cursor"
            ),
        ),
        migrations.AddField(
            model_name="previousfolder",
            name="mailbox",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mailwatch.mailbox"
            ),
        ),
        migrations.RunPython(upgrade_triggers, migrations.RunPython.noop),
    ]
