"""What is refused when a file trigger is saved, and what gives a warning."""

import io
import re

import pytest
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import reverse

from tests.support.world import trigger
from triggers.file.models import FileTrigger


@pytest.mark.parametrize(
    ("fields", "hint"),
    [
        ("include: [.xlsx]", "Write *.xlsx."),
        ("include: [.tar.gz]", "Write *.tar.gz."),
        ("include: [.parquet]", "Write *.parquet."),
        ("include: ['invoice-[0-9]*.pdf']", "only * and ?"),
        ("include: ['*.[pP][dD][fF]']", "only * and ?"),
        ("include: [PDF]", "Write *.PDF."),
        ("exclude: [.bak]", "Write *.bak."),
        ("include: ['*.pdf;*.xlsx']", "by itself"),
        ("include: ['*.pdf *.xlsx']", "by itself"),
        ("include: '*.{pdf,xlsx}'", "by itself"),
        (r"include: ['.*\.pdf']", "only * and ?"),
        (r"recursive: true, include: ['sub\*.pdf']", "/ between directories"),
        ("recursive: true, include: ['/srv/in/*.pdf']", "below the trigger's path"),
        ("recursive: true, exclude: [drafts/]", "write drafts/*."),
        ("recursive: true, include: ['**/*.pdf']", "Write *.pdf."),
        ("include: ['sub/*.pdf']", "Turn on recursive"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused_with_a_hint(watch, fields, hint):
    with pytest.raises(ValidationError, match=re.escape(hint)):
        watch(fields)


def test_unusual_patterns_that_can_match_are_accepted(watch):
    include = ["READY", "Invoice *.pdf", "Invoice no. *", "Inv.no *.pdf", "a;b.csv", "[1] *.pdf", "{*}.xml", "*"]
    watch(f"include: {include}, exclude: [.gitkeep, .keep, 'drafts/*']")
    assert trigger().include == include


def test_a_stored_pattern_with_a_mistake_warns_and_does_not_block_other_edits(watch, api):
    watch()
    FileTrigger.objects.update(include=[".xlsx"])
    [warning] = api.ok("PATCH", "/triggers/t", {"description": "New"})["warnings"]
    assert "Write *.xlsx." in warning


def test_the_api_warns_about_a_directory_that_does_not_exist(given, inbox, api):
    saved = api.post("/triggers", {"name": "t", "process": "p", "file": {"path": str(inbox / "missing")}})
    [warning] = saved["warnings"]
    assert f"{inbox / 'missing'} does not exist" in warning

    (inbox / "missing").touch()
    assert "cannot be listed" in api.ok("PATCH", "/triggers/t", saved)["warnings"][0]
    assert "warnings" not in api.ok("PATCH", "/triggers/t", {"file": {"path": str(inbox)}})


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_apply_warns_about_a_directory_that_does_not_exist(given, inbox, tmp_path, options):
    file = tmp_path / "triggers.yaml"
    entries = [f"{{name: {path.name}, process: p, file: {{path: {path}}}}}" for path in (inbox, inbox / "missing")]
    file.write_text(f"triggers: [{', '.join(entries)}]")
    errors = io.StringIO()
    call_command("apply", file, *options, stdout=io.StringIO(), stderr=errors)
    [line] = errors.getvalue().splitlines()
    assert line.startswith(f"Warning: trigger 'missing': The directory {inbox / 'missing'} does not exist")


def test_the_form_warns_about_a_directory_that_does_not_exist(watch, inbox, admin_client):
    watch()
    url = f"{trigger().get_absolute_url()}?edit"
    form = admin_client.get(url).context["adminform"].form
    data = {field.html_name: field.value() for field in form if field.value() is not None}
    page = admin_client.post(url, data | {"path": str(inbox / "missing")}, follow=True)
    assert "missing does not exist" in page.text
    assert trigger().path == str(inbox / "missing")


def test_the_import_page_warns_about_a_directory_that_does_not_exist(given, inbox, admin_client):
    content = f"triggers: [{{name: t, process: p, file: {{path: {inbox / 'missing'}}}}}]"
    url = reverse("admin:triggers_trigger_changelist") + "import/"
    preview = admin_client.post(url, {"file": SimpleUploadedFile("t.yaml", content.encode()), "encoding": ""})
    page = admin_client.post(url, {"confirmed": preview.context["blob_id"]}, follow=True)
    assert "missing does not exist" in page.text
