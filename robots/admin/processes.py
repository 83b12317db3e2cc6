from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.config.fields import PriorityField
from orchestrator.console import display
from orchestrator.console.actions import Action, ActionForm
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.filters import TagFilter
from orchestrator.console.forms import Chooser
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedFilter
from orchestrator.console.widgets import TextInput, TypedInput
from orchestrator.editing import saving
from robots import manual
from robots.admin.jobs import job_panel
from robots.models import Asset, Process, Robot


class RunForm(ActionForm):
    arguments = TextInput(required=False, strip=False, widget=forms.Textarea({"rows": 2}))
    robot = forms.ModelChoiceField(Robot.objects.none(), required=False, empty_label="The first that is free")
    priority = TypedInput(PriorityField(), initial="normal", help_text="low, normal, high, or any whole number.")

    def prepare(self) -> None:
        process = self.subjects[0]
        self.fields["arguments"].initial = process.arguments
        usable = Robot.objects.filter(Q(folder=process.folder_id) | Q(shared_with=process.folder_id))
        self.fields["robot"].queryset = usable.distinct().order_by("name")  # type: ignore[attr-defined]


class VersionForm(ActionForm):
    version = forms.ChoiceField(required=False, help_text="Running jobs keep the version that they started with.")

    def prepare(self) -> None:
        process = self.subjects[0]
        versions = process.package_name.versions.order_by("-pk").values_list("version", flat=True)
        self.fields["version"].choices = [("", "Always the latest"), *((v, v) for v in versions)]  # type: ignore[attr-defined]
        self.fields["version"].initial = process.package_version


@admin.register(Process)
class ProcessAdmin(ConfigAdmin):
    menu = Menu("Automate", 1, "code")
    list_display = ["name", "runs", "tag_list", "runs_alone", "folder"]
    list_filter = [TagFilter, ("folder", ScopedFilter)]
    list_select_related = ["folder", "package_name"]
    empty_hint = "A process is what a robot runs: a script, a command, a git repository or a package."
    tabs = {
        "Main": (
            "name",
            "source",
            "script",
            "command",
            *Process.sections["git"],
            *Process.sections["package"],
            "auto_update",
            "arguments",
            "tags",
        ),
        "How it runs": ("style", "environment", "blocking", "retries", "safe_to_repeat", "silent_after"),
    }
    choosers = (
        Chooser(
            "source",
            "What runs",
            {
                "script": ("A script on the robot", ("script",)),
                "command": ("A command", ("command",)),
                "git": ("A git repository", Process.sections["git"]),
                "package": ("A published package", (*Process.sections["package"], "auto_update")),
            },
            lambda process: process.code_type,
        ),
    )

    def runs(self, process: Process) -> str:
        if process.package_name:
            return f"package {process.package_name} {process.package_version or '(latest)'}"
        return (process.script or " ".join(process.command) or f"{process.git_url} {process.git_ref}")[:120]

    @admin.display(description="Blocking", ordering="blocking")
    def runs_alone(self, process: Process) -> str:
        return display.yes_or_no(process.blocking)

    @admin.display(description="Tags")
    def tag_list(self, process: Process) -> str:
        return ", ".join(process.tags)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        return [("Version that runs next", subject.version_to_run().version)] if subject.package_name_id else []

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        return [job_panel(request, "Latest jobs", process__id__exact=subject.pk)]

    @Action("Run", "play_arrow", "started", form=RunForm, is_main=True, is_bulk=False)
    def run(self, request: HttpRequest, process: Process, **given: Any) -> Any:
        return redirect(manual.start(caller_of(request), process, **given))

    @Action(
        "Change version",
        "history",
        "changed",
        Role.EDITOR,
        lambda process: process.package_name_id,
        VersionForm,
        is_bulk=False,
    )
    def use_version(self, request: HttpRequest, process: Process, version: str) -> str:
        edit = saving.Edit(process, caller_of(request))
        process.package_version, process.auto_update = version, not version
        edit.save()
        return f"{process} now runs version {process.version_to_run().version}."


@admin.register(Asset)
class AssetAdmin(ConfigAdmin):
    menu = Menu("Automate", 4, "lock")
    list_display = ["name", "holds", "is_writable", "folder"]
    list_filter = [("folder", ScopedFilter)]
    list_select_related = ["folder"]
    empty_hint = "An asset is a value or a credential that the jobs of its folder can read."
    tabs = {"": ("name", "kind", "value", "username", "password")}
    choosers = (
        Chooser(
            "kind",
            "Kind",
            {"value": ("A value", ("value",)), "credential": ("A credential or key", ("username", "password"))},
            lambda asset: "credential" if asset.password or asset.username else "value",
        ),
    )

    def holds(self, asset: Asset) -> str:
        return f"credential {asset.username}" if asset.password or asset.username else asset.value[:80]

    @admin.display(description="Writable", ordering="writable")
    def is_writable(self, asset: Asset) -> str:
        return display.yes_or_no(asset.writable)
