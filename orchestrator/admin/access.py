"""Folders, users, roles, tokens and the audit log."""

from typing import Any

from auditlog.models import LogEntry
from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from unfold import forms as themed
from unfold.admin import ModelAdmin, TabularInline
from unfold.widgets import UnfoldAdminSelect2MultipleWidget

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Folder, Membership, Role, Token, UserToken
from orchestrator.config.fields import DurationField
from orchestrator.console import display
from orchestrator.console.actions import Action, ActionForm
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, ScopedAdmin
from orchestrator.console.widgets import TypedInput

MAX_CHANGES_UNFOLDED = 4


class AdministratorsOnly:
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return caller_of(request).is_administrator

    has_add_permission = has_change_permission = has_delete_permission = has_module_permission = has_view_permission


class Roles(AdministratorsOnly, TabularInline):  # type: ignore[misc]
    model = Membership
    extra = 0

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        """Without Django's menu of pop-up windows, which our pages do not answer to."""
        if db_field.is_relation:
            return self.formfield_for_foreignkey(db_field, request, **kwargs)
        return super().formfield_for_dbfield(db_field, request, **kwargs)


class RolesOfFolder(Roles):
    fields = ["user", "group", "role"]


class RolesOfMember(Roles):
    fields = ["folder", "role"]


@admin.register(Folder)
class FolderAdmin(ConfigAdmin):
    menu = Menu("Access", 0, "folder", "Folders and roles")
    list_display = ["name", "description", "members"]
    inlines = [RolesOfFolder]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("memberships__user", "memberships__group")

    def allows(self, request: HttpRequest, role: Role, subject: Any = None) -> bool:
        return caller_of(request).is_administrator or (role < Role.EDITOR and super().allows(request, role, subject))

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        return [("Members", self.members(subject) or "None but the administrators.")]

    def members(self, folder: Folder) -> str:
        return ", ".join(f"{m.user or m.group} ({Role(m.role).name.lower()})" for m in folder.memberships.all())


admin.site.unregister([User, Group])  # Importing Django's admin classes has registered them.


@admin.register(User)
class UserAdmin(AdministratorsOnly, auth_admin.UserAdmin[User], ModelAdmin):  # type: ignore[misc]
    menu = Menu("Access", 1, "person")
    form = themed.UserChangeForm
    add_form = themed.UserCreationForm
    change_password_form = themed.AdminPasswordChangeForm
    list_display = ["username", "first_name", "last_name", "email", "is_active", "administrator", "last_login"]
    list_filter = ["is_active", "groups"]
    change_list_template = "console/list.html"
    change_form_template = add_form_template = "console/form.html"
    filter_horizontal = ()
    readonly_fields = ["password_link"]
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "username",
                    "password_link",
                    "first_name",
                    "last_name",
                    "email",
                    "is_active",
                    "is_superuser",
                    "groups",
                ]
            },
        )
    ]
    add_fieldsets: Any = [(None, {"fields": ["username", "password1", "password2"]})]
    inlines = [RolesOfMember]

    @admin.display(ordering="is_superuser")
    def administrator(self, user: User) -> str:
        return display.yes_or_no(user.is_superuser)

    @admin.display(description="Password")
    def password_link(self, user: User) -> str:
        return display.link(reverse("admin:auth_user_password_change", args=[user.pk]), "Set a new password")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "is_active":
            kwargs |= {"help_text": "Off, they cannot log in."}
        if db_field.name == "is_superuser":
            kwargs |= {"label": "Administrator", "help_text": "Has every role in every folder."}
        if db_field.name == "groups":
            return forms.ModelMultipleChoiceField(
                Group.objects.order_by("name"),
                required=False,
                widget=UnfoldAdminSelect2MultipleWidget,
                help_text="They have the roles of their groups too.",
            )
        return super().formfield_for_dbfield(db_field, request, **kwargs)


@admin.register(Group)
class UserGroupAdmin(AdministratorsOnly, ModelAdmin):  # type: ignore[misc]
    menu = Menu("Access", 2, "group", "User groups")
    change_list_template = "console/list.html"
    change_form_template = "console/form.html"
    empty_hint = "A group gives the same roles to all its members."
    fields = ["name"]
    search_fields = ["name"]
    ordering = ["name"]
    inlines = [RolesOfMember]


class TokenForm(ActionForm):
    label = forms.CharField(max_length=200, required=False, help_text="What it is for.")
    expires_after = TypedInput(DurationField(), required=False, help_text="90d. Empty is never.")


def issue_token(request: HttpRequest, model: type[Token], label: str, expires_after: Any, **owner: Any) -> str:
    token, secret = model.issue(label=label, expires_at=expires_after and timezone.now() + expires_after, **owner)
    audit.record(caller_of(request), "created", token)
    return secret


class TokenAdmin(ScopedAdmin):
    ordering = ["-pk"]

    def status(self, token: Token) -> str:
        has_expired = token.expires_at and token.expires_at <= timezone.now()
        return display.badge("revoked" if token.revoked_at else "expired" if has_expired else "valid")

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        times = [
            ("Created", display.local_time(subject.created_at)),
            ("Expires", display.local_time(subject.expires_at)),
        ]
        return [("Status", self.status(subject)), ("Label", subject.label), *times]

    def revoke(self, request: HttpRequest, token: Token) -> None:
        token.revoke()
        audit.record(caller_of(request), "revoked", token)


REVOKE: dict[str, Any] = {
    "when": lambda token: not token.revoked_at,
    "explanation": "It stops working at once.",
    "is_dangerous": True,
}


@admin.register(UserToken)
class UserTokenAdmin(TokenAdmin):
    """Each user has their own, whatever their roles."""

    menu = Menu("Access", 3, "key")
    list_display = ["__str__", "label", "status", "created_at", "expires_at"]
    list_select_related = ["user"]
    empty_hint = "A token lets a program use the API with your roles."

    def restrict(self, request: HttpRequest, rows: QuerySet[Any], role: Role) -> QuerySet[Any]:
        return rows if caller_of(request).is_administrator else rows.filter(user=request.user)

    def allows(self, request: HttpRequest, role: Role, subject: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        form = TokenForm(request.POST or None, caller=caller_of(request))
        if form.is_valid():
            secret = issue_token(request, UserToken, user=request.user, **form.cleaned_data)
            return display.page(
                request, "console/token.html", "New API token", secret=secret, back=self.url("changelist")
            )
        return display.page(
            request, "console/ask.html", "New API token", form=form, button="Create", back=self.url("changelist")
        )

    @Action("Revoke", "block", "revoked", **REVOKE)
    def revoke(self, request: HttpRequest, token: Token) -> None:
        super().revoke(request, token)


@admin.register(LogEntry)
class AuditAdmin(ScopedAdmin):
    menu = Menu("Access", 4, "history", "Audit log")
    view_role = Role.EDITOR
    list_display = ["when", "who", "what", "details"]
    list_display_links = None
    list_select_related = ["actor", "content_type"]
    list_filter = ["action"]
    search_fields = ["object_repr", "actor__username", "additional_data__by"]
    ordering = ["-pk"]

    def restrict(self, request: HttpRequest, rows: QuerySet[Any], role: Role) -> QuerySet[Any]:
        caller = caller_of(request)
        edited = list(caller.restrict(Folder.objects.all(), Role.EDITOR).values_list("pk", flat=True))
        return rows if caller.is_administrator else rows.filter(additional_data__folder__in=edited)

    def when(self, entry: Any) -> str:
        return display.local_time(entry.timestamp)

    def who(self, entry: Any) -> str:
        return str((entry.additional_data or {}).get("by") or entry.actor or "the server")

    def what(self, entry: Any) -> str:
        verb = (entry.additional_data or {}).get("verb") or f"{entry.get_action_display()}d"
        kind = str(entry.content_type.name)
        return f"{verb} {'' if kind.split()[-1] in entry.object_repr.lower() else kind} {entry.object_repr}"

    def details(self, entry: Any) -> str:
        def change(values: Any) -> str:
            if isinstance(values, dict):  # of a many-to-many field
                return f"{values['operation']} {', '.join(values['objects'])}"
            old, new = ("(none)" if value in (None, "", [], "None") else value for value in values)
            return str(new) if entry.action == LogEntry.Action.CREATE else f"{old} \u2192 {new}"

        found = (entry.changes or {}).items()
        spans = format_html_join("", '<span class="change"><b>{}</b> {}</span> ', ((n, change(v)) for n, v in found))
        if len(found) > MAX_CHANGES_UNFOLDED:
            return format_html("<details><summary>{} fields</summary>{}</details>", len(found), spans)
        return format_html("<div>{}</div>", spans)
