"""Writes changes of users, user groups and roles to the audit log.

It uses signals, because Django's own forms and commands and single sign-on all save these models.
"""

from collections.abc import Collection

from auditlog.models import LogEntry
from django.contrib.auth.models import Group, User
from django.db.models import signals

from orchestrator.access import audit
from orchestrator.access.models import Membership, Role

Audited = User | Group | Membership
# These label the change of a user group's members, which has no old value.
JOINED = "joined"
LEFT = "left"


def connect() -> None:
    for model in (User, Group, Membership):
        signals.pre_save.connect(_record_change, model)
        signals.post_save.connect(_record_creation, model)
        signals.pre_delete.connect(_record_deletion, model)
    signals.pre_delete.connect(_keep_name_in_entries, User)
    signals.m2m_changed.connect(_record_members, User.groups.through)


def _values(subject: Audited) -> dict[str, object]:
    if isinstance(subject, Group):
        return {"name": subject.name}
    if isinstance(subject, Membership):
        return {
            "user": subject.user.username if subject.user else None,
            "user group": subject.group.name if subject.group else None,
            "folder": subject.folder.name,
            "role": Role(subject.role).name.lower(),
        }
    return {
        "username": subject.username,
        "first name": subject.first_name,
        "last name": subject.last_name,
        "email": subject.email,
        "active": subject.is_active,
        "administrator": subject.is_superuser,
    }


def _filled_values(subject: Audited) -> dict[str, object]:
    return {name: value for name, value in _values(subject).items() if value not in (None, "")}


def _record(verb: str, subject: Audited, changes: audit.Changes | None = None) -> None:
    audit.record(audit.current_caller(), verb, subject, changes)


def _record_creation(instance: Audited, created: bool, raw: bool = False, **_: object) -> None:
    if created and not raw:
        _record("created", instance, {name: (None, value) for name, value in _filled_values(instance).items()})


def _record_deletion(instance: Audited, **_: object) -> None:
    values = _filled_values(instance)
    if isinstance(instance, User):
        values["user groups"] = sorted(group.name for group in instance.groups.all())
    elif isinstance(instance, Group):
        values["members"] = sorted(user.username for user in instance.user_set.all())
    _record("deleted", instance, {name: (value, None) for name, value in values.items()})


def _record_change(instance: Audited, raw: bool, update_fields: Collection[str] | None, **_: object) -> None:
    # A login saves one of these fields: its time, or a stronger hash of the same password.
    if raw or update_fields in ({"last_login"}, {"password"}):
        return
    stored = type(instance).objects.filter(pk=instance.pk).first()
    if stored is None:
        return
    if isinstance(stored, Membership) and isinstance(instance, Membership) and stored.folder_id != instance.folder_id:
        # The editors of each folder see their own half of the move, and not the other folder's name.
        _record_deletion(stored)
        _record_creation(instance, created=True)
        return
    old_values = _values(stored)
    changes = {name: (old_values[name], new) for name, new in _values(instance).items() if new != old_values[name]}
    if changes:
        _record("changed", instance, changes)
    if isinstance(stored, User) and isinstance(instance, User) and stored.password != instance.password:
        _record("set the password of" if instance.has_usable_password() else "removed the password of", instance)


def _record_members(instance: User | Group, action: str, pk_set: set[int] | None, **_: object) -> None:
    if action not in ("post_add", "pre_remove", "pre_clear"):
        return
    links = User.groups.through.objects.filter(**{"user" if isinstance(instance, User) else "group": instance})
    if pk_set is not None:
        links = links.filter(**{"group__in" if isinstance(instance, User) else "user__in": pk_set})
    for link in links.select_related("user", "group"):
        _record_member(link.user, link.group, has_joined=action == "post_add")


def _record_member(user: User, group: Group, *, has_joined: bool) -> None:
    """The user gains or loses the group's roles, so the log of each of those folders says so too."""
    label = JOINED if has_joined else LEFT
    _record("changed", user, {label: (None, f"the user group {group}")})
    for membership in Membership.objects.filter(group=group):
        _record("changed", membership, {label: (None, user.username)})


def _keep_name_in_entries(instance: User, **_: object) -> None:
    """Some entries of earlier releases have only a link to their user, which deleting the user clears."""
    entries = LogEntry.objects.filter(actor=instance, additional_data__isnull=True)
    entries.update(additional_data={"by": instance.username})
