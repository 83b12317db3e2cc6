"""The lists from which a connector trigger's object and events are chosen.

They have the choices of all the user's connections. trigger_form.js shows those of the chosen connection.
"""

import json
from collections.abc import Iterable
from typing import Any

from django import forms
from unfold.widgets import UnfoldAdminSelectWidget

from orchestrator.console.widgets import CheckboxesInput
from triggers.connector import contract
from triggers.connector.models import Connection, ConnectorTrigger


def create_object_field(connections: Iterable[Connection]) -> forms.Field:
    names = {connection.pk: connection.driver.object_names for connection in _with_connector(connections)}
    choices = [("", "(choose)"), *((name, name) for name in _all_of(names))]
    widget = UnfoldAdminSelectWidget({"data-by-connection": json.dumps(names)})
    return forms.ChoiceField(
        label="Object", help_text="The type of record.", required=False, choices=choices, widget=widget
    )


class EventsInput(CheckboxesInput):
    def __init__(self, connections: Iterable[Connection]) -> None:
        names = {
            connection.pk: [*contract.GENERIC_EVENTS, *connection.driver.events]
            for connection in _with_connector(connections)
        }
        super().__init__({name: name for name in _all_of(names)}, label="Events")
        self.widget.attrs["data-by-connection"] = json.dumps(names)

    def prepare_value(self, value: object) -> object:
        return ConnectorTrigger(event=value).event_names if isinstance(value, str) else value

    def clean(self, value: object) -> Any:
        return ", ".join(super().clean(value))


def _with_connector(connections: Iterable[Connection]) -> list[Connection]:
    return [connection for connection in connections if connection.connector in contract.installed()]


def _all_of(names_by_connection: dict[int, list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in names_by_connection.values() for name in names))
