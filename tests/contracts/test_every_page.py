"""Walks every registered model's pages and every API route."""

import re

import pytest
from auditlog.models import LogEntry
from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.api.root import api as ninja_api
from orchestrator.editing import registry
from orchestrator.models import Folder
from queues.models import Item
from robots.models import Job, MaintenancePeriod
from tests.support.everything import configure, live
from tests.support.world import Api, apply, user_with
from triggers.engine.events import Event

PRIVATE = "zz<img src=x onerror=a>"


@pytest.fixture(autouse=True)
def _everything(world):
    get_resolver().url_patterns  # noqa: B018  Registers the pages.
    configure(PRIVATE, "Private")
    live(world, PRIVATE)
    Api.of(user_with(Role.EDITOR, "Private")).post(
        "/holds", {"name": f"{PRIVATE}hold", "folder": "Private", "tags": ["none"]}
    )


def browser_of(user):
    (client := Client()).force_login(user)
    return client


def base_of(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


def pages(each=None):
    yield from ("/admin/", "/admin/timeline/", "/admin/launcher/", "/admin/trace/?q=e", "/admin/search/?s=z")
    yield from ("/admin/triggers/trigger/export/", "/admin/triggers/trigger/import/")
    for model in admin.site._registry:
        base = base_of(model)
        yield from (base, f"{base}?q=e", f"{base}add/")
        for row in model._default_manager.order_by("pk")[:each]:
            yield from (f"{base}{row.pk}/{tail}" for tail in ("change/", "change/?edit", "history/", "delete/", "log/"))
            files = getattr(row, "files", None) or getattr(row, "attachments", None)
            yield from (f"{base}{row.pk}/files/{file.pk}/" for file in (files.all() if files else ()))
        for field in (field for field in model._meta.get_fields() if field.is_relation and field.concrete):
            yield f"/admin/autocomplete/?app_label={model._meta.app_label}&model_name={model._meta.model_name}&field_name={field.name}"


def buttons():
    for model, page in admin.site._registry.items():
        ids = ",".join(map(str, model._default_manager.values_list("pk", flat=True)))
        form = {
            "ids": ids,
            "confirmed": 1,
            "name": "x",
            "at": "2029-01-01 23:00",
            "start": "2027-01-01",
            "end": "2027-01-02",
            "priority": 2,
        }
        yield from ((f"{base_of(model)}do/{name}/", form) for name, _ in getattr(page, "operations", list)())
        yield from ((base_of(model), {"action": "export_csv", "_selected_action": ids.split(",")}) for _ in ids[:1])
        yield from ((f"{base_of(model)}{key}/change/", {"name": "taken over"}) for key in ids.split(",")[:1])
    yield "/admin/launcher/", {"process": f"{PRIVATE}process"}
    yield "/admin/triggers/connectortrigger/preview/", {"connection": registry.named("connections").rows().get().pk}


def api_calls():
    values = {
        "job_id": Job.objects.values_list("pk", flat=True),
        "item_id": Item.objects.values_list("pk", flat=True),
        "event_id": Event.objects.values_list("pk", flat=True),
        "hold_id": MaintenancePeriod.objects.values_list("pk", flat=True),
    }
    bodies = [
        {},
        {"process": f"{PRIVATE}process"},
        {"name": "x", "folder": "Private", "tags": ["x"]},
        {"ending": "done"},
        {"output": 1},
    ]
    bodies += [
        {"at": "2029-01-01 23:00"},
        {"id": str(Item.objects.first().uid)},
        {"id": str(Item.objects.first().uid), "status": "done", "message": ""},
    ]
    lists = {each.name: each for each in registry.in_order()}
    for path, methods in ninja_api.get_openapi_schema(path_prefix="")["paths"].items():
        kind = lists.get(path.split("/")[1])
        names = [row.name for row in kind.rows()] if kind else [f"{PRIVATE}shot.png", f"{PRIVATE}package"]
        paths = [path]
        for parameter in re.findall(r"\{(\w+)\}", path):
            paths = [
                each.replace(f"{{{parameter}}}", str(value))
                for each in paths
                for value in values.get(parameter, names if parameter == "name" else [1])
            ]
        for each, method in ((each, method.upper()) for each in paths for method in methods):
            takes_body = "requestBody" in methods[method.lower()] and method != "PATCH"
            yield from (
                (method, f"{each}?folder=Private", body)
                for body in (bodies if takes_body else [{"description": "x"} if method == "PATCH" else None])
            )


def everything_stored():
    models = [
        model
        for app in settings.PRODUCT_APPS
        for model in apps.get_app_config(app).get_models(include_auto_created=True)
    ]
    return {model: list(model._base_manager.order_by("pk").values()) for model in [*models, User, LogEntry]}


@pytest.mark.parametrize(("role", "folder"), [(Role.EDITOR, "Other"), (Role.VIEWER, "Private")])
def test_nothing_is_shown_or_changed_that_should_not_be(role, folder):
    Folder.objects.get_or_create(name=folder)
    user = user_with(role, folder)
    browser, api, calls = browser_of(user), Api.of(user), list(api_calls())
    before, answers = everything_stored(), {}
    answers |= {url: browser.get(url) for url in pages(each=3)}
    answers |= {
        (url, str(form)): browser.post(url, form)
        for url, form in buttons()
        if "usertoken" not in url and "logentry" not in url
    }
    answers |= {str(call): api.request(*call) for call in calls}
    assert len(answers) > 1000
    assert everything_stored() == before
    for call, answer in answers.items():
        content = answer.getvalue()
        assert answer.status_code < 500, call
        assert b"hunter2" not in content, call
        if folder == "Other" and not (
            answer.status_code >= 400 and "zz" in str(call)
        ):  # which repeats the name asked for
            assert b"onerror" not in content, call


def test_a_launcher_starts_processes_and_sees_only_their_own_jobs():
    browser = browser_of(user_with(Role.LAUNCHER, "Private"))
    for _ in range(2):
        browser.post("/admin/launcher/", {"process": f"{PRIVATE}process", "key": "one click"})
    own = Job.objects.get(requested_by__isnull=False)
    assert list(browser.get(base_of(Job)).context["cl"].result_list) == [own]
    assert browser.get(own.get_absolute_url()).status_code == 200
    assert browser.get(Job.objects.exclude(pk=own.pk)[0].get_absolute_url()).status_code == 404
    assert browser.get("/admin/triggers/trigger/").status_code == 403


def test_markup_shows_as_text_and_no_secret_shows_to_an_administrator(admin_user):
    browser, seen = browser_of(admin_user), 0
    for url in pages(each=3):
        answer = browser.get(url)
        assert b"hunter2" not in answer.getvalue(), url
        if answer.get("Content-Type", "").startswith("text/html"):
            assert "<img src=x" not in answer.text, url
            seen += "zz&lt;img src=x" in answer.text
    assert seen > 80


def test_every_button_says_what_it_does(admin_client):
    for model in admin.site._registry:
        for row in model._default_manager.order_by("pk")[:1]:
            answer = admin_client.get(f"{base_of(model)}{row.pk}/change/", follow=True)
            for button in answer.context.get("buttons") or ():
                assert f"</span>{button['operation'].label}" in answer.text, model


def test_each_page_makes_a_fixed_number_of_queries(world, admin_user):
    browser, api = browser_of(admin_user), Api.of(admin_user)
    urls = [url for url in pages(each=1) if not re.search("autocomplete|history|delete", url)]
    lists = [
        f"/{name}" for name in (*(each.name for each in registry.in_order()), "jobs", "events", "holds", "packages")
    ]

    def counts():
        found = {}
        for url in [*urls, *lists]:
            with CaptureQueriesContext(connection) as queries:
                browser.get(url) if url in urls else api.get(url)
            found[url] = len(queries)
        return found

    counts()
    few = counts()
    for prefix in ("b", "c"):
        configure(prefix, "Private")
        live(world, prefix)
    assert {url: (few[url], count) for url, count in counts().items() if count > few[url]} == {}


def test_logins_are_throttled_by_name_and_address(client):
    User.objects.create_user("clerk", password="the right one")

    def log_in(password, address="192.0.2.1"):
        return client.post(
            "/admin/login/", {"username": "clerk", "password": password}, REMOTE_ADDR=address
        ).status_code

    assert [log_in("wrong") for _ in range(5)] + [log_in("the right one")] == [200] * 4 + [429] * 2
    assert log_in("the right one", "192.0.2.2") == 302


def test_the_audit_log_has_who_did_what_also_in_bulk(admin_client):
    apply(
        "processes: [{name: p, command: [a]}]\ntriggers: [{name: a, process: p, webhook: {}}, {name: b, process: p, webhook: {}}]",
        Caller("setup", is_administrator=True),
    )
    ids = ",".join(str(row.pk) for row in registry.named("triggers").rows().filter(name__in="ab"))
    admin_client.post("/admin/triggers/trigger/do/disable/", {"ids": ids, "confirmed": 1, "reason": "Audit"})
    latest = [
        (entry.additional_data["by"], entry.additional_data["verb"], entry.object_repr)
        for entry in LogEntry.objects.order_by("-pk")[:2]
    ]
    assert sorted(latest) == [("admin", "disabled", "a"), ("admin", "disabled", "b")]
