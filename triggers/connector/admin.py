"""The pages of connections and connector triggers."""

import json
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.config.paths import AnyField
from orchestrator.console.actions import Action
from orchestrator.console.forms import Chooser, ConfigForm
from orchestrator.console.menu import Menu
from triggers.connector import contract, polling
from triggers.connector.models import REQUIRED_AUTH_FIELDS, Auth, Connection, ConnectorTrigger
from triggers.console.kind import KindAdmin
from triggers.console.polled import PolledAdmin
from triggers.polling.oauth import OAUTH_FIELDS

# Files and the API accept a shorter interval.
MIN_POLL_INTERVAL_IN_FORM = timedelta(minutes=1)


def _form_fields_of(setting_names: tuple[str, ...]) -> tuple[str, ...]:
    """Converts a connector's `uses`, which has the names of YAML, to the names of form fields."""
    field_names: list[str] = []
    for name in setting_names:
        if name == "objects":
            field_names.append("object_list")
        elif name == "oauth":
            field_names.extend(OAUTH_FIELDS)
        else:
            field_names.append(name)
    return tuple(field_names)


def _connector_chooser() -> Chooser[Connection]:
    options = {}
    for name, connector in contract.installed().items():
        options[name] = (connector.label, _form_fields_of(connector.uses))
    return Chooser(
        "connector",
        "Connector",
        options,
        current=lambda connection: connection.connector,
        also_hides=("options",),
    )


def _auth_chooser() -> Chooser[Connection]:
    fields_by_auth = REQUIRED_AUTH_FIELDS | {Auth.OAUTH.value: OAUTH_FIELDS}
    options = {auth: (str(label), fields_by_auth.get(auth, ())) for auth, label in Auth.choices}
    return Chooser("auth", "Login by", options, current=lambda connection: connection.auth)


class ConnectionForm(ConfigForm[Connection]):
    def clean_poll_every(self) -> timedelta:
        """Accepts a shorter interval only if it is already stored, so that the other fields can be edited."""
        interval: timedelta = self.cleaned_data["poll_every"]
        if interval < MIN_POLL_INTERVAL_IN_FORM and interval != self.instance.poll_every:
            raise ValidationError("It must be at least 1m.")
        return interval


@admin.register(Connection)
class ConnectionAdmin(PolledAdmin[Connection]):
    trigger_model = ConnectorTrigger
    trigger_field = "connection"

    menu = Menu("Connect", 1, "cable")
    form = ConnectionForm
    list_display = ["name", "connector", "status", "last_good_poll", "folder"]
    empty_hint = "A connection is an API, a database or a calendar whose records can start jobs."
    tabs = {"": ("name", "connector", "url", "auth", "login", "header", "password", *OAUTH_FIELDS)}

    @property
    def choosers(self) -> tuple[Chooser[Connection], ...]:  # type: ignore[override]
        """This is a property, so that importing this module does not load the installed connectors."""
        return (_connector_chooser(), _auth_chooser())

    def formfield_for_dbfield(self, db_field: AnyField, request: HttpRequest, **kwargs: object) -> Any:
        field: forms.Field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "object_list":
            field.widget.attrs["placeholder"] = "- name: order\n  id_field: id"
            sentences = [str(field.help_text)]
            for name, connector in contract.installed().items():
                if connector.object_keys:
                    sentences.append(f"{name} takes {', '.join(connector.object_keys)}.")
            field.help_text = " ".join(sentences)
        return field

    @Action("Test", "play_arrow", "tested", is_atomic=False)
    def test(self, request: HttpRequest, connection: Connection) -> str:
        audit.record(caller_of(request), "tested", connection)
        return polling.test_connection(connection)


@admin.register(ConnectorTrigger)
class ConnectorTriggerAdmin(KindAdmin[ConnectorTrigger]):
    change_form_after_template: Any = "triggers/preview_box.html"

    def extra_urls(self) -> list[URLPattern]:
        return [self.route("preview/", self.preview_view, "preview")]

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        """Shows which records of the last poll or test match the filter that the user is typing."""
        return render(request, "triggers/matches.html", _preview_context(request))


def _preview_context(request: HttpRequest) -> dict[str, object]:
    connection = _posted_connection(request)
    if connection is None:
        return {"error": "Choose a connection."}
    driver = connection.driver
    context: dict[str, object] = {
        "object_names": driver.object_names,
        "event_names": [*contract.GENERIC_EVENTS, *driver.events],
    }

    try:
        conditions = ConnectorTrigger._meta.get_field("where").parse(request.POST.get("where", ""))
    except ValidationError as error:
        return context | {"error": error.messages[0]}
    trigger = ConnectorTrigger(where=conditions, match=request.POST.get("match", "all"))

    object_name = request.POST.get("object", "").strip()
    if object_name not in driver.object_names:
        object_name = driver.object_names[0]
    records = []
    for record in connection.sample_of(object_name):
        records.append((trigger.matches(record), json.dumps(record, ensure_ascii=False)))
    return context | {"object_name": object_name, "records": records}


def _posted_connection(request: HttpRequest) -> Connection | None:
    """Returns None if the form names no connection that the user may see."""
    connection_id = request.POST.get("connection", "")
    if not connection_id.isdecimal():
        return None
    return caller_of(request).restrict(Connection.objects.filter(pk=connection_id)).first()
