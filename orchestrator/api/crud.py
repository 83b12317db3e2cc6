"""The five routes that every configured list has."""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Status

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.openapi import request_body
from orchestrator.api.requests import Json, Paging, fetch_named, page, read_object
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import nested
from orchestrator.editing import saving
from orchestrator.editing.apply import Applier, identity
from orchestrator.editing.entries import entry_of
from orchestrator.editing.registry import ConfigList
from orchestrator.editing.rules import rules_for


def shown(rows: Sequence[ConfigModel]) -> list[Json]:
    subjects = [row.specific() for row in rows]
    states = rules_for(type(subjects[0])).run_time_state(subjects) if subjects else []
    entries = [entry_of(each, with_empty=True) | dict(state) for each, state in zip(subjects, states, strict=True)]
    for subject, entry in zip(subjects, entries, strict=True):
        for section, secrets in nested(subject.shown_once).items():
            entry[section] |= secrets
    return entries


def router_for(config_list: ConfigList) -> Router:
    router = Router(tags=[config_list.name])
    collection, member = f"/{config_list.name}", f"/{config_list.name}/{{name}}"
    body = request_body(config_list)

    def named(verb: str) -> dict[str, Any]:
        return {"operation_id": f"{verb}_{config_list.name}", "summary": f"{verb.title()} {config_list.name}"}

    def find(request: HttpRequest, role: Role, name: str, folder: str) -> ConfigModel:
        folder = folder if config_list.named_per_folder else ""
        rows = config_list.locked() if role == Role.EDITOR else config_list.rows()
        found: ConfigModel = fetch_named(request, rows, role, name, folder)
        return found

    def entry_in(request: HttpRequest) -> Json:
        entry = read_object(request)
        # So that what a GET gave can be sent back.
        return {key: value for key, value in entry.items() if key not in rules_for(config_list.model).run_time_fields}

    @router.get(collection, **named("list"))
    def list_all(request: HttpRequest, paging: Query[Paging], folder: str = "") -> Json:
        rows = caller_of(request).restrict(config_list.rows())
        in_folder = folder and hasattr(config_list.model, "folder")
        return page(rows.filter(folder__name=folder) if in_folder else rows, paging, shown)

    @router.post(collection, response={201: Json}, openapi_extra=body, **named("create"))
    @transaction.atomic
    def create(request: HttpRequest, folder: str = "") -> Status[Json]:
        entry = ({"folder": folder} if folder else {}) | entry_in(request)
        if config_list.rows().filter(**identity(config_list, entry)).exists():
            raise ValidationError("name: This name is taken.", code="conflict")
        return Status(201, shown([Applier(caller_of(request)).put(config_list, entry, None).subject])[0])

    @router.get(member, **named("read"))
    def read(request: HttpRequest, name: str, folder: str = "") -> Json:
        return shown([find(request, Role.VIEWER, name, folder)])[0]

    @router.patch(member, openapi_extra=body, **named("change"))
    @transaction.atomic
    def change(request: HttpRequest, name: str, folder: str = "") -> Json:
        existing = find(request, Role.EDITOR, name, folder)
        subject = Applier(caller_of(request)).put(config_list, entry_in(request), existing).subject
        return shown([subject])[0]

    @router.delete(member, response={204: None}, **named("delete"))
    @transaction.atomic
    def delete(request: HttpRequest, name: str, folder: str = "", force: bool = False) -> HttpResponse:
        subject = find(request, Role.EDITOR, name, folder).specific()
        if not force and (work := subject.waiting_work()):
            raise ValidationError(f"It has {work}. Add ?force=true to drop them.", code="conflict")
        saving.delete(subject, caller_of(request))
        return HttpResponse(status=204)

    return router
