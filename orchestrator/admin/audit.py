"""The page of the audit log.

`audit.record` puts `by`, `verb` and `folder` into an entry's `additional_data`. In earlier releases, django-auditlog
wrote the entries of users, user groups and roles by itself. Those lack the three keys, and have raw values.
"""

import re
from collections.abc import Sequence
from typing import TypedDict

from auditlog.models import LogEntry
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from orchestrator.access.audit_users import JOINED, LEFT
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Folder, Role
from orchestrator.console import display
from orchestrator.console.menu import Menu
from orchestrator.console.scoped import ScopedAdmin

MAX_EXPANDED_CHANGES = 4  # An entry with more changed fields is collapsed.
RELATION_MANAGER = re.compile(r"(orchestrator|auth|admin)\.[A-Z]\w+\.None")
ROLE_NAMES = {str(role.value): role.name.lower() for role in Role}


class ManyToManyChange(TypedDict):
    """The form in which django-auditlog stores a change of a many-to-many field."""

    operation: str
    objects: list[str]


@admin.register(LogEntry)
class AuditAdmin(ScopedAdmin[LogEntry]):
    menu = Menu("Access", 4, "history", "Audit log")
    view_role = Role.EDITOR
    list_display = ["when", "who", "what", "details"]
    list_display_links = None
    list_select_related = ["actor", "content_type"]
    list_filter = ["action"]
    search_fields = ["object_repr", "actor__username", "additional_data__by"]
    ordering = ["-pk"]

    def restrict(self, request: HttpRequest, rows: QuerySet[LogEntry], role: Role) -> QuerySet[LogEntry]:
        """A user sees the entries of the folders in which they are an editor."""
        caller = caller_of(request)
        if caller.is_administrator:
            return rows
        folders = caller.restrict(Folder.objects.all(), Role.EDITOR)
        return rows.filter(additional_data__folder__in=list(folders.values_list("pk", flat=True)))

    def when(self, entry: LogEntry) -> str:
        return display.local_time(entry.timestamp)

    def who(self, entry: LogEntry) -> str:
        additional_data = entry.additional_data or {}
        return str(additional_data.get("by") or entry.actor or "the server")

    def what(self, entry: LogEntry) -> str:
        additional_data = entry.additional_data or {}
        # The action is a verb such as "create" or "update". The "d" puts it in the past tense.
        verb = additional_data.get("verb") or f"{entry.get_action_display()}d"
        model_name = str(entry.content_type.name)
        if model_name.split()[-1] in entry.object_repr.lower():
            # The object's text already says what it is, as in "token 3 of admin".
            return f"{verb} {entry.object_repr}"
        return f"{verb} {model_name} {entry.object_repr}"

    def details(self, entry: LogEntry) -> str:
        changes = {name: change for name, change in (entry.changes or {}).items() if not _is_relation_manager(change)}
        descriptions = [(name, _describe_change(entry, name, change)) for name, change in changes.items()]
        spans = format_html_join("", '<span class="field-change"><b>{}</b> {}</span> ', descriptions)
        if len(changes) > MAX_EXPANDED_CHANGES:
            return format_html("<details><summary>{} fields</summary>{}</details>", len(changes), spans)
        return format_html("<div>{}</div>", spans)


def _is_relation_manager(change: ManyToManyChange | Sequence[object]) -> bool:
    """django-auditlog stored a reverse relation as the text of its manager, which says nothing."""
    return isinstance(change, Sequence) and any(RELATION_MANAGER.fullmatch(str(value)) for value in change)


def _describe_change(entry: LogEntry, name: str, change: ManyToManyChange | Sequence[object]) -> str:
    if not isinstance(change, Sequence):
        return f"{change['operation']} {', '.join(change['objects'])}"
    old, new = change
    if name == "role":
        old, new = (ROLE_NAMES.get(str(value), value) for value in change)
    if entry.action == LogEntry.Action.DELETE:
        return _format_value(old)
    if entry.action == LogEntry.Action.CREATE or name in (JOINED, LEFT):
        return _format_value(new)
    return f"{_format_value(old)} \N{RIGHTWARDS ARROW} {_format_value(new)}"


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return display.yes_or_no(value)
    if value and isinstance(value, list) and all(isinstance(element, str) for element in value):
        return ", ".join(value)
    # django-auditlog stores None as the text "None".
    return "(none)" if value in (None, "", [], "None") else str(value)
