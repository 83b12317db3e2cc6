"""Every kind of trigger, and every list, survives each way in and out unchanged."""

import io

import openpyxl
import pytest
from django.contrib import admin
from django.core.management import call_command

from orchestrator.access.caller import Caller
from orchestrator.console.widgets import SecretInput
from orchestrator.editing import files, registry
from orchestrator.editing.apply import Applier
from orchestrator.editing.export import export
from tests.support.everything import configure
from tests.support.world import apply, trigger
from triggers.engine import sources
from triggers.engine.models import Trigger

CALLER = Caller.command_line()


@pytest.fixture(autouse=True)
def before(world):
    configure("=æ ")
    return export(CALLER)


def test_the_sample_has_every_list_and_every_kind(before):
    assert set(before) == {each.name for each in registry.in_order()}
    assert set(Trigger.objects.values_list("kind", flat=True)) == set(sources.by_kind())


@pytest.mark.parametrize("ending", files.FORMATS)
def test_an_export_changes_nothing_and_makes_the_same_triggers_anew(before, ending):
    content = files.export(CALLER, ending)
    assert b"hunter2" not in content
    assert Applier(CALLER).apply(files.load(f"a.{ending}", content)) == []
    apply("triggers: []", prune=True)
    Applier(CALLER).apply(files.load(f"a.{ending}", content))
    assert export(CALLER) == before


def test_a_formula_stays_text_in_a_spreadsheet():
    sheet = openpyxl.load_workbook(io.BytesIO(files.export(CALLER, "xlsx"))).active
    assert {cell.data_type for row in sheet.iter_rows() for cell in row if cell.value} == {"s"}
    assert files.export(CALLER, "csv").decode().splitlines()[1].startswith("'=æ backlog,queue,")


def test_the_api_makes_the_same_triggers_anew(before, api):
    for entry in api.get("/triggers")["items"]:
        api.ok("DELETE", f"/triggers/{entry['name']}")
        api.post("/triggers", entry)
    assert export(CALLER) == before


def test_saving_each_form_as_it_opens_changes_nothing(before, admin_client):
    def sent(field):
        value = "" if isinstance(field.field, SecretInput) and field.value() is None else field.value()
        return "" if value is None or value is False else value

    for subject in (row.specific() for each in registry.in_order() for row in each.rows()):
        page = admin_client.get(f"{subject.get_absolute_url()}?edit")
        data = {field.html_name: sent(field) for field in page.context["adminform"].form}
        data |= {
            f.html_name: f.value()
            for inline in page.context["inline_admin_formsets"]
            for f in inline.formset.management_form
        }
        answer = admin_client.post(subject.get_absolute_url(), data)
        assert answer.status_code == 302, (subject, answer.context["errors"])
    assert export(CALLER) == before
    assert trigger("=æ hook").secret == "hunter2"


def test_a_trigger_can_change_its_kind_and_keeps_its_history(api):
    api.post("/triggers/=æ weekly/test")
    assert api.ok("PATCH", "/triggers/=æ weekly", {"queue": {"queue": "=æ queue"}})["kind"] == "queue"
    assert api.get("/events?trigger==æ weekly")["items"][0]["job"]
    assert trigger("=æ weekly").events.count() == 1


def test_a_bad_row_is_named_with_its_column_and_nothing_changes(before):
    table = "Name;Process;Enabled;Schedule.Cron\nfine;=æ process;JA;@daily\nbad;=æ process;yes;61 * * * *\n"
    with pytest.raises(Exception, match=r"row 3, trigger 'bad': schedule\.cron: The minute must be from 0 to 59"):
        Applier(CALLER).apply(files.load("a.csv", table.encode("cp1252")))
    assert export(CALLER) == before


def test_the_models_have_their_migrations_and_every_list_its_pages():
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)
    assert all(admin.site.is_registered(model) for each in registry.in_order() for model in (each.model, *each.models))
