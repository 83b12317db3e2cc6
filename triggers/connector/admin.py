import json
from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.console.actions import Action
from orchestrator.console.forms import Chooser, ConfigForm
from orchestrator.console.navigation import Menu
from triggers.connector import contract, polling
from triggers.connector.models import AUTH_NEEDS, Auth, Connection, ConnectorTrigger
from triggers.console.kind import KindAdmin
from triggers.console.polled import PolledAdmin
from triggers.polling.oauth import OAUTH_FIELDS

SHORTEST_IN_THE_FORM = timedelta(minutes=1)


def _fields(uses: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        field for name in uses for field in {"objects": ("object_list",), "oauth": OAUTH_FIELDS}.get(name, (name,))
    )


class ConnectionForm(ConfigForm):
    def clean_poll_every(self) -> timedelta:
        interval: timedelta = self.cleaned_data["poll_every"]
        if interval < SHORTEST_IN_THE_FORM and interval != self.instance.poll_every:
            raise ValidationError("It must be at least 1m.")
        return interval


@admin.register(Connection)
class ConnectionAdmin(PolledAdmin):
    menu = Menu("Connect", 1, "cable")
    form = ConnectionForm
    list_display = ["name", "connector", "status", "last_good_poll", "folder"]
    empty_hint = "A connection is an API, a database or a calendar whose records can start jobs."
    tabs = {"": ("name", "connector", "url", "auth", "login", "header", "password", *OAUTH_FIELDS)}

    @property
    def choosers(self) -> tuple[Chooser, ...]:  # type: ignore[override]
        kinds = {name: (connector.label, _fields(connector.uses)) for name, connector in contract.installed().items()}
        shown = AUTH_NEEDS | {Auth.OAUTH.value: OAUTH_FIELDS}
        ways = {value: (str(label), shown.get(value, ())) for value, label in Auth.choices}
        return (
            Chooser("connector", "Connector", kinds, lambda each: each.connector, also_hides=("options",)),
            Chooser("auth", "Login by", ways, lambda each: each.auth),
        )

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "object_list":
            field.widget.attrs["placeholder"] = "- name: order\n  id_field: id"
            keys = [
                f"{name} takes {', '.join(c.object_keys)}." for name, c in contract.installed().items() if c.object_keys
            ]
            field.help_text = " ".join([field.help_text, *keys])
        return field

    @Action("Test", "play_arrow", "tested", is_atomic=False)
    def test(self, request: HttpRequest, connection: Connection) -> str:
        audit.record(caller_of(request), "tested", connection)
        return polling.test_connection(connection)


@admin.register(ConnectorTrigger)
class ConnectorTriggerAdmin(KindAdmin):
    change_form_after_template: Any = "triggers/preview_box.html"

    def more_urls(self) -> list[URLPattern]:
        return [self.route("preview/", self.preview_view, "preview")]

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        """Tries the filter on the records of the last poll or test."""
        given, trigger = request.POST, ConnectorTrigger()
        key = given.get("connection", "")
        connection = caller_of(request).restrict(Connection.objects.filter(pk=key if key.isdecimal() else 0)).first()
        if connection is None:
            return render(request, "triggers/matches.html", {"error": "Choose a connection."})
        driver = connection.driver
        context: dict[str, Any] = {"objects": driver.object_names, "events": [*contract.GENERIC_EVENTS, *driver.events]}
        try:
            trigger.where = self.opts.get_field("where").parse(given.get("where", ""))  # type: ignore[union-attr]
            trigger.match = given.get("match", "all")
        except ValidationError as error:
            return render(request, "triggers/matches.html", context | {"error": error.messages[0]})
        name = next(
            (name for name in driver.object_names if name == given.get("object", "").strip()), driver.object_names[0]
        )
        records = [
            (trigger.matches(record), json.dumps(record, ensure_ascii=False)) for record in connection.sample_of(name)
        ]
        return render(request, "triggers/matches.html", context | {"name": name, "records": records})
