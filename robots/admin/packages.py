from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied, RequestDataTooBig, ValidationError
from django.db.models import Count, Max, QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Folder, Role
from orchestrator.console import display
from orchestrator.console.actions import Action, ActionForm, show_on
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedAdmin
from orchestrator.editing import saving
from robots import publishing
from robots.models import Package


class UploadForm(ActionForm):
    archive = forms.FileField(help_text="A ZIP file with the project's files at its top.")
    version = forms.CharField(required=False, max_length=50, help_text="Empty is the next whole number.")

    def clean_archive(self) -> bytes:
        return bytes(self.cleaned_data["archive"].read(settings.MAX_FILE_SIZE + 1))


class NewPackageForm(UploadForm):
    name = forms.CharField(max_length=200)
    folder = forms.ModelChoiceField(Folder.objects.none(), empty_label=None)

    field_order = ["name"]

    def prepare(self) -> None:
        self.fields["folder"].queryset = self.caller.restrict(Folder.objects.order_by("pk"), Role.EDITOR)  # type: ignore[attr-defined]


@admin.register(Package)
class PackageAdmin(ScopedAdmin):
    menu = Menu("Automate", 3, "package_2")
    list_display = ["name", "number_of_versions", "last_published", "folder"]
    list_select_related = ["folder"]
    search_fields = ["name"]
    ordering = ["name"]
    empty_hint = "A package is a project in versions. Add a ZIP file here, or use: orchestrator publish DIR"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = (
            super().get_queryset(request).annotate(count=Count("versions"), latest=Max("versions__published_at"))
        )
        return rows

    def number_of_versions(self, package: Any) -> int:
        return int(package.count)

    def last_published(self, package: Any) -> str:
        return display.local_time(package.latest)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        return [("Used by", display.link(process)) for process in subject.processes.all()]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        versions = subject.versions.select_related("archive").order_by("-pk")[:100]
        return [Panel("Versions", "robots/versions.html", {"versions": versions})]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.allows(request, Role.EDITOR)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = NewPackageForm(request.POST or None, request.FILES or None, caller=caller_of(request))
        if form.is_valid():
            given = form.cleaned_data
            try:
                published = publishing.publish(
                    caller_of(request), given["name"], given["version"], given["archive"], given["folder"]
                )
                return redirect(published.package)
            except (ValidationError, PermissionDenied, RequestDataTooBig) as error:
                show_on(form, error)
        return display.page(
            request, "console/ask.html", "Publish a package", form=form, button="Publish", back=self.url("changelist")
        )

    @Action("Publish a version", "upload", "published", Role.EDITOR, form=UploadForm, is_bulk=False)
    def publish(self, request: HttpRequest, package: Package, archive: bytes, version: str) -> str:
        return f"Published {publishing.publish(caller_of(request), package.name, version, archive)}."

    @Action(
        "Delete",
        "delete",
        "deleted",
        Role.EDITOR,
        explanation="All its versions go with it.",
        is_dangerous=True,
        removes=True,
    )
    def delete(self, request: HttpRequest, package: Package) -> None:
        saving.delete(package, caller_of(request))
