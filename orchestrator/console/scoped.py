"""The base of every page in the console: it shows only what the viewer's roles allow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from unfold.admin import ModelAdmin

from orchestrator.access.caller import caller_of, folder_id_of
from orchestrator.access.models import Role
from orchestrator.console import actions
from orchestrator.console.display import list_url, page
from orchestrator.console.navigation import Menu

Facts = list[tuple[str, Any]]


@dataclass
class Panel:
    """A titled block on an object's page."""

    title: str
    template: str
    context: dict[str, Any] = field(default_factory=dict)
    more_url: str = ""


class ScopedFilter(admin.RelatedFieldListFilter):
    """Django's own would list the names in every folder."""

    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[Any]:
        visible = caller_of(request).restrict(field.related_model._default_manager.order_by("name"))
        return list(visible.values_list("pk", "name"))


class ScopedAdmin(ModelAdmin):
    """Read-only, with a button for each method that is marked as an `Operation`."""

    menu: Menu | None = None
    listed_under: Any = None  # another model, whose entry in the menu stands for these pages too
    view_role = Role.VIEWER
    is_live = False  # its list refreshes itself
    empty_hint = ""
    list_per_page = 50
    list_fullwidth = True
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    view_on_site = False
    change_list_template = "console/list.html"
    change_form_template = "console/form.html"
    change_form_after_template: Any = None

    @property
    def noun(self) -> str:
        return str(self.opts.verbose_name)

    def restrict(self, request: HttpRequest, rows: QuerySet[Any], role: Role) -> QuerySet[Any]:
        return caller_of(request).restrict(rows, role)

    def allows(self, request: HttpRequest, role: Role, subject: Any = None) -> bool:
        caller = caller_of(request)
        return caller.may_anywhere(role) if subject is None else caller.may(role, folder_id_of(subject))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return self.restrict(request, super().get_queryset(request), Role.VIEWER)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.allows(request, self.view_role)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Deleting is an operation, which can say what would be lost.

    def url(self, name: str, *args: Any) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_{name}", args=args)

    def route(self, pattern: str, view: Any, name: str) -> URLPattern:
        guarded: Callable[..., HttpResponseBase] = self.admin_site.admin_view(view)
        return path(pattern, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def get_urls(self) -> list[URLPattern]:
        return [self.route("do/<slug:name>/", self.operation_view, "do"), *self.more_urls(), *super().get_urls()]

    def more_urls(self) -> list[URLPattern]:
        return []

    def file_route(self, files_of: Callable[[Any], Any]) -> URLPattern:
        """For `url("file", object_id, file_id)`."""

        def download(request: HttpRequest, object_id: int, file_id: int) -> Any:
            for file in files_of(self.find(request, object_id)).filter(pk=file_id):
                return file.blob.download(file.name)
            raise Http404

        return self.route("<int:object_id>/files/<int:file_id>/", download, "file")

    def find(self, request: HttpRequest, object_id: object) -> Any:
        found = self.get_object(request, str(object_id)) if self.has_view_permission(request) else None
        if found is None:
            raise Http404
        return found

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        vars(request)["heading"] = title = (self.menu and self.menu.title) or capfirst(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": str(title)} | (extra_context or {}))

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        if not changelist.get_filters_params() and not changelist.query:
            changelist.full_result_count = changelist.result_count  # Or the theme offers to "Show all".
        self.prepare_rows(request, list(changelist.result_list))
        return changelist

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        """Adds to a page of rows what would otherwise cost a query for each."""

    # Operations

    def operations(self) -> Iterator[tuple[str, actions.Action]]:
        """In the order of their definition, a subclass's first."""
        for name in dict.fromkeys(name for cls in type(self).__mro__ for name in vars(cls)):
            if operation := getattr(getattr(type(self), name, None), "operation", None):
                yield name, operation

    def get_actions(self, request: HttpRequest, *_: Any, **__: Any) -> dict[str, Any]:
        def act(name: str, _: Any, request: HttpRequest, rows: QuerySet[Any]) -> Any:
            return self._perform(request, name, rows, back=request.get_full_path())

        return {
            name: (partial(act, name), name, operation.label)
            for name, operation in self.operations()
            if operation.is_bulk and self.allows(request, operation.role)
        }

    def operation_view(self, request: HttpRequest, name: str) -> Any:
        ids = (request.POST.get("ids") or request.GET.get("ids", "")).split(",")
        if name not in dict(self.operations()) or not all(each.isdecimal() and len(each) < 19 for each in ids):
            raise Http404
        return self._perform(request, name, self.get_queryset(request).filter(pk__in=ids), back=list_url(self.model))

    def _perform(self, request: HttpRequest, name: str, rows: QuerySet[Any], back: str) -> Any:
        method = getattr(self, name)
        allowed = self.restrict(request, rows, method.operation.role) if self.has_view_permission(request) else []
        subjects = [row.specific() if hasattr(row, "specific") else row for row in allowed]
        return actions.perform(request, method, subjects, url=self.url("do", name), back=back)

    # An object's page

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        return []

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        """Each with its tone."""
        return []

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        return []

    def overview(self, request: HttpRequest, subject: Any) -> dict[str, Any]:
        buttons = [
            {"operation": operation, "url": self.url("do", name)}
            for name, operation in sorted(self.operations(), key=lambda pair: not pair[1].is_main)
            if self.allows(request, operation.role, subject) and operation.when(subject)
        ]
        facts = [(label, value) for label, value in self.facts(request, subject) if value not in (None, "")]
        parts = {"notices": self.notices(request, subject), "panels": self.panels(request, subject)}
        return {"subject": subject, "buttons": buttons, "facts": facts, **parts}

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        subject = self.find(request, object_id)
        may_edit = self.has_change_permission(request, subject)
        if request.method == "POST" or (may_edit and "edit" in request.GET):
            return super().change_view(request, object_id, form_url, {"subject": subject})
        context = self.overview(request, subject) | {"opts": self.opts, "original": subject, "may_edit": may_edit}
        return page(request, "console/details.html", str(subject), **context)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        vars(request)["heading"] = title = f"New {self.noun}"
        return super().add_view(request, form_url, {"title": title} | (extra_context or {}))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        raise Http404  # The audit log has it.

    def log_addition(self, *args: Any, **kwargs: Any) -> Any:
        """The audit log has it."""

    log_change = log_addition
